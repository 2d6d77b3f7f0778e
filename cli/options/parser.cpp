// The only file that includes CLI11, which is slow to compile and to lint.
#include "cli/options/parser.hpp"

#include <charconv>

#include <CLI/CLI.hpp>
#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <absl/time/time.h>

#include "base/log.hpp"
#include "cli/options/config_file.hpp"
#include "cli/options/spelling.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"

namespace graylink::cli {
namespace {

std::chrono::milliseconds parse_duration(const std::string& flag, const std::string& text) {
  absl::Duration duration;
  const bool in_days =
      text.ends_with('d') && text.find_first_not_of("0123456789.") == text.size() - 1;
  const bool parsed =
      absl::ParseDuration(in_days ? text.substr(0, text.size() - 1) + "h" : text, &duration);
  if (in_days) duration *= 24;
  if (!parsed || duration < absl::Milliseconds(1) || duration > absl::Hours(24 * 365)) {
    throw Error("{} cannot be {}; give a time with its unit, from 1ms to a year, such as 10s", flag,
                quote(text));
  }
  return absl::ToChronoMilliseconds(duration);
}

int64_t parse_bounded(const std::string& flag, const std::string& text, const Bounded& bounds) {
  int64_t value = 0;
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, value);
  if (result.ec != std::errc() || result.ptr != end || value < bounds.least ||
      value > bounds.most) {
    throw Error("{} cannot be {}; give a whole number from {} to {}", flag, quote(text),
                bounds.least, bounds.most);
  }
  return value;
}

constexpr std::string_view kNegatable = "--[no-]";

std::string key_of(const Option& option) {
  return option.name.substr(option.name.starts_with(kNegatable) ? kNegatable.size() : 2);
}

// Adds one row of an option table to CLI11, by the type of its target.
struct OptionAdder {
  CLI::App& app;
  const Option& option;

  CLI::Option* operator()(bool* target) const {
    if (!option.name.starts_with(kNegatable))
      return app.add_flag(option.name, *target, option.help);
    return app.add_flag(fmt::format("--{0},!--no-{0}", key_of(option)), *target, option.help);
  }
  CLI::Option* operator()(std::string* target) const {
    return app.add_option(option.name, *target, option.help);
  }
  CLI::Option* operator()(std::vector<std::string>* target) const {
    // A flag takes one value each time that it is given, and leaves the rest to the positionals.
    return app.add_option(option.name, *target, option.help)
        ->allow_extra_args(!option.name.starts_with('-'));
  }
  CLI::Option* operator()(std::chrono::milliseconds* target) const {
    return converted([target, name = option.name](const std::string& text) {
      *target = parse_duration(name, text);
    });
  }
  CLI::Option* operator()(const Bounded& target) const {
    return converted([target, name = option.name](const std::string& text) {
      *target.value = parse_bounded(name, text, target);
    });
  }
  CLI::Option* converted(const std::function<void(const std::string&)>& convert) const {
    return app.add_option_function<std::string>(option.name, convert, option.help);
  }
};

// CLI11's own formatter does not wrap descriptions, and prints its markup for a negated switch.
class HelpFormatter final : public CLI::Formatter {
 public:
  std::string make_option(const CLI::Option* option, bool is_positional) const override {
    constexpr size_t kWidth = 100;
    const std::string name = make_option_name(option, is_positional);
    std::string line = "  " + name.substr(0, name.find('{')) + make_option_opts(option);
    absl::StripTrailingAsciiWhitespace(&line);
    std::string text;
    bool is_full = line.size() + 2 > get_column_width();
    const std::vector<std::string> words = absl::StrSplit(option->get_description(), ' ');
    for (const std::string& word : words) {
      if (std::exchange(is_full, false) || line.size() + 1 + word.size() > kWidth)
        text += std::exchange(line, "") + '\n';
      line = fmt::format("{:{}} {}", line, get_column_width() - 1, word);
    }
    return text + line + '\n';
  }
};

// Reports the first unrecognised argument.
[[noreturn]] void refuse_extra_argument(const CLI::App& app) {
  const CLI::App* command = &app;
  std::string name = app.get_name();
  while (command->remaining().empty() && !command->get_subcommands().empty()) {
    command = command->get_subcommands().front();
    name += ' ' + command->get_name();
  }
  const std::string word = command->remaining().at(0);
  std::vector<std::string> known;
  for (const CLI::App* sub : command->get_subcommands({})) known.push_back(sub->get_name());
  const bool is_flag = word.starts_with('-');
  if (!is_flag && known.empty())
    throw Error("{} is one argument too many; see `{} --help`", quote(word), name);
  for (const CLI::Option* option : command->get_options()) {
    for (const std::string& flag : option->get_lnames()) known.push_back("--" + flag);
  }
  const std::string typed = is_flag ? word.substr(0, word.find('=')) : word;
  throw Error("there is no {} {}{}; see `{} --help`", is_flag ? "option" : "command", quote(typed),
              suggestion(typed, known), name);
}

// Sets the options that are not on the command line from a configuration file.
void configure(CLI::App& app, const std::vector<Option>& options, const std::string& path) {
  for (const Setting& setting : read_config_file(path)) {
    const auto option = std::ranges::find(options, setting.key, key_of);
    if (option == options.end() || setting.key.starts_with("config.")) {
      std::vector<std::string> keys;
      std::ranges::transform(options, std::back_inserter(keys), key_of);
      throw Error("{}:{}: there is no setting {}{}; see `graylink {} --help`", path, setting.line,
                  quote(setting.key), suggestion(setting.key, keys), app.get_name());
    }
    CLI::Option* flag = app.get_option("--" + setting.key);
    if (flag->count() > 0 || setting.values.empty()) continue;
    if (setting.values.size() > 1 &&
        !std::holds_alternative<std::vector<std::string>*>(option->target)) {
      throw Error("{}:{}: {} is a list; give it one value", path, setting.line, setting.key);
    }
    try {
      for (const std::string& value : setting.values) flag->add_result(value);
      flag->run_callback();
    } catch (const CLI::Error&) {
      throw Error("{}:{}: {} cannot be {}; give true or false", path, setting.line, setting.key,
                  quote(setting.values.front()));
    } catch (const Error& error) {
      throw Error("{}:{}: {}", path, setting.line, error.what());
    }
  }
}

// A name of two words, such as "wan top", is a command within a group.
CLI::App* add_command(CLI::App& app, const std::string& name, const std::string& summary) {
  static const std::map<std::string, std::string> kGroups{
      {"wan", "Record and report whose bytes fill the links between sites"}};
  const size_t space = name.find(' ');
  if (space == std::string::npos) return app.add_subcommand(name, summary);
  const std::string group_name = name.substr(0, space);
  const auto found = app.get_subcommands([&](CLI::App* it) { return it->check_name(group_name); });
  CLI::App* group =
      found.empty() ? app.add_subcommand(group_name, kGroups.at(group_name)) : found[0];
  return group->require_subcommand(0, 1)->add_subcommand(name.substr(space + 1), summary);
}

void set_log_format(const std::string& name) {
  if (name != "text" && name != "logfmt" && name != "json") {
    throw Error("--log.format cannot be {}; give text, logfmt or json", quote(name));
  }
  if (name != "text") log::set_format(name == "json" ? log::Format::json : log::Format::logfmt);
}

void set_log_level(const std::string& name) {
  using enum log::Level;
  for (const auto& [spelling, level] :
       {std::pair{"debug", debug}, {"info", info}, {"warn", warn}, {"error", error}}) {
    if (name != spelling) continue;
    log::set_level(level);
    return;
  }
  throw Error("--log.level cannot be {}; give debug, info, warn or error", quote(name));
}

}  // namespace

int dispatch(const std::vector<std::unique_ptr<Command>>& commands, int argc, char** argv) {
  CLI::App app("Names the slow or lossy link in an RDMA fabric, its direction and the cause.",
               "graylink");
  app.formatter(std::make_shared<HelpFormatter>());
  app.set_version_flag("--version", "graylink " GRAYLINK_VERSION);
  app.require_subcommand(0, 1);
  app.footer("Run `graylink COMMAND --help` for a command's options and examples.");

  Command* chosen = nullptr;
  std::string help_command = "graylink --help";
  std::string log_level = "info";
  std::string log_format = "text";
  std::string config_file;
  std::vector<Option> chosen_options;
  for (const auto& command : commands) {
    Usage usage = command->usage();
    if (usage.is_service) {
      usage.options.push_back({"--config.file", "FILE",
                               "Read these options from YAML; flags win over it", &config_file});
      usage.options.push_back(
          {"--log.format", "FORMAT", "text (the default), logfmt or json", &log_format});
    }
    usage.options.push_back(
        {"--log.level", "LEVEL", "debug, info (the default), warn or error", &log_level});
    CLI::App* sub = add_command(app, usage.name, usage.summary)->footer(usage.footer);
    sub->preparse_callback([&, target = command.get(), usage](size_t) {
      chosen = target;
      chosen_options = usage.options;
      help_command = fmt::format("graylink {} --help", usage.name);
    });
    for (const Option& option : usage.options) {
      std::visit(OptionAdder{*sub, option}, option.target)
          ->required(option.required)
          ->option_text(option.value_name.empty() ? " " : option.value_name);
    }
  }

  std::vector<std::string> words(argv + 1, argv + argc);
  if (!words.empty() && words.front() == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  try {
    std::ranges::reverse(words);  // CLI11 takes them from the back
    app.parse(words);
  } catch (const CLI::Success& request) {  // --help or --version
    return app.exit(request);
  } catch (const CLI::ExtrasError&) {
    refuse_extra_argument(app);
  } catch (const CLI::ParseError& error) {
    throw Error("{}; see `{}`", error.what(), help_command);
  }
  if (chosen == nullptr) {
    fmt::print(stderr, "{}", app.help());
    return kExitBadInput;
  }
  if (!config_file.empty()) configure(*app.get_subcommands().front(), chosen_options, config_file);
  set_log_format(log_format);
  set_log_level(log_level);
  return chosen->run();
}

}  // namespace graylink::cli
