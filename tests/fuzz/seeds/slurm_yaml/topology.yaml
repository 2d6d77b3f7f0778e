- topology: blocks
  block:
    blocks:
      - {block: b1, nodes: "n[1-3]"}
- topology: tree
  cluster_default: true
  tree:
    switches:
      - switch: top
        children: s[1-2]
      - switch: s1
        nodes: n[1-2]
      - switch: s2
        nodes: n3
