"""Files of settings, lists of switches and sites files, which share one reader of YAML."""

import re

import pytest

from tests.support.programs import graylink

# Each file has a mistake in its third line, so its refusal shows that all of it was understood.
FILES = {
    "settings": ("agent --config.check --config.file", "Name: gpu1\ndevice: [a]\ngid-index: 256\n",
                 "--gid-index cannot be"),
    "switches": ("counters --switches", "Defaults: {community: x}\nswitches:\n- {retries: 9}\n",
                 "retries is out of range"),
    "sites": ("wan record --no-hooks --db unused.db --sites",
              "Slot: 1m\nsites: {a: 10.1.0.0/16}\nrows: 1 #\n", '"1" does not fit'),
}


def refusal(tmp_path, name, content):
    (tmp_path / "f.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return graylink(*FILES[name][0].split(), "f.yaml", cwd=tmp_path, status=2).stderr


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_read_however_it_was_saved(tmp_path, name):
    _, text, problem = FILES[name]
    for line, saved in [(3, "\ufeff" + text.replace("\n", "\r")),
                        (3, text.replace("\n", "\r\n").encode("utf-16")),
                        (3, text.replace(" ", "\u00a0")),
                        (6, f"Hall 2\n```yaml\nroot@gpu1:~# cat f.yaml\n{text}root@gpu1:~#\n```")]:
        assert f"f.yaml:{line}: {problem}" in refusal(tmp_path, name, saved)


@pytest.mark.parametrize("name, first", [("settings", "hub http://x"), ("settings", "hub:x"),
                                         ("sites", "slots: 5m")])
def test_a_mistake_in_the_first_line_is_not_taken_for_a_title(tmp_path, name, first):
    assert re.search(r"f.yaml:1: |bad YAML", refusal(tmp_path, name, f"{first}\n{FILES[name][1]}"))


@pytest.mark.parametrize("name, key", [("settings", "device"), ("switches", "switches"),
                                       ("sites", "routes")])
def test_aliases_cannot_multiply_a_long_text(tmp_path, name, key):
    text = f"{key}: [&a {'x' * 100_000}{', *a' * 1000}]"
    assert "f.yaml:1: the aliases expand too far" in refusal(tmp_path, name, text)
