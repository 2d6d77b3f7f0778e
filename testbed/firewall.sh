# shellcheck shell=bash
# Lets the hosts' interfaces through a firewall that might refuse them.
#
# An accept ends only its own base chain, so a table of our own would not help: the rules go at
# the head of every base chain that could refuse a packet, and of no other. They carry a comment
# by which they are found again, and exist only in the running kernel.
#
# iptables-nft keeps its rules in nftables, and reads the simple ones added here as its own.

FIREWALL_TAG=graylink-testbed

open_firewall() {
    local tool
    open_nftables
    for tool in iptables ip6tables; do
        ! uses_legacy "$tool" || open_legacy "$tool"
    done
}

firewall_was_opened() {
    [[ $(<"$STATE/journal") == *close_* ]]
}

# Reads facts about chains, and prints "DIRECTION TABLE CHAIN" for each base chain that is not
# yet open and can reach a refusal. The facts are
#
#   TABLE CHAIN hook HOOK | TABLE CHAIN calls CHAIN | TABLE CHAIN refuses | TABLE CHAIN open
chains_to_open() {
    awk '
    { chain = $1 " " $2 }
    $3 == "hook" && $4 ~ /^(prerouting|input)$/ { direction[chain] = "i" }
    $3 == "hook" && $4 ~ /^(postrouting|output)$/ { direction[chain] = "o" }
    $3 == "calls" { caller[++calls] = chain; callee[calls] = $1 " " $4 }
    $3 == "refuses" { refuses[chain] = 1 }
    $3 == "open" { open[chain] = 1 }
    END {
        do {
            spread = 0
            for (i = 1; i <= calls; i++)
                if (refuses[callee[i]] && !refuses[caller[i]]) refuses[caller[i]] = spread = 1
        } while (spread)
        for (chain in direction) if (refuses[chain] && !open[chain]) print direction[chain], chain
    }'
}

# A table is written FAMILY:NAME. A verdict map counts as a chain, called by the rules using it.
nftables_facts() {
    nft list ruleset 2>/dev/null | awk -v tag="$FIREWALL_TAG" '
    $1 == "table" { table = $2 ":" $3; next }
    $1 ~ /^(chain|map|set)$/ && $3 == "{" { chain = table " " ($1 == "chain" ? "" : "@") $2; next }
    $1 == "type" && $3 == "hook" { print chain, "hook", $4 }
    index($0, tag) { print chain, "open" }
    {
        gsub(/"[^"]*"|[,;]/, " ")
        for (i = 1; i <= NF; i++) {
            if ($i ~ /^(drop|reject|REJECT)$/) print chain, "refuses"
            if ($i ~ /^(jump|goto)$/) print chain, "calls", $(i + 1)
            if ($i ~ /^@/) print chain, "calls", $i
        }
    }'
}

open_nftables() {
    local chains direction table chain interface
    chains=$(nftables_facts | chains_to_open) || die "cannot run nft list ruleset"
    [[ $chains ]] || return 0
    will_undo close_nftables
    while read -r direction table chain; do
        for interface in "${HOST_INTERFACES[@]}"; do
            echo "insert rule ${table/:/ } $chain ${direction}ifname \"$interface\"" \
                "accept comment \"$FIREWALL_TAG\""
        done
    done <<<"$chains" | nft --file -
}

close_nftables() {
    nft --handle list ruleset 2>/dev/null | awk -v tag="$FIREWALL_TAG" '
        $1 == "table" { table = $2 " " $3 }
        $1 == "chain" { chain = $2 }
        index($0, tag) { print "delete rule", table, chain, "handle", $NF }' | nft --file -
}

# uses_legacy iptables|ip6tables. Asks the kernel, as running the tool could create its tables.
uses_legacy() {
    local tables=/proc/net/${1%tables}_tables_names
    [[ -r $tables && $(<"$tables") ]]
}

legacy_facts() {
    "$1-legacy-save" | awk -v tag="$FIREWALL_TAG" '
    /^\*/ { table = substr($1, 2) }
    /^:/ && $2 != "-" { print table, substr($1, 2), "hook", tolower(substr($1, 2)) }
    /^:/ && $2 == "DROP" { print table, substr($1, 2), "refuses" }
    $1 == "-A" {
        if (index($0, tag)) print table, $2, "open"
        gsub(/"[^"]*"/, "")
        for (i = 3; i < NF; i++)
            if ($i ~ /^-[jg]$/)
                print table, $2, ($(i + 1) ~ /^(DROP|REJECT)$/ ? "refuses" : "calls " $(i + 1))
    }'
}

open_legacy() {
    local tool=$1 chains direction table chain interface
    require_programs "$tool-legacy-save" "$tool-legacy-restore"
    chains=$(legacy_facts "$tool" | chains_to_open)
    [[ $chains ]] || return 0
    will_undo close_legacy "$tool"
    while read -r direction table chain; do
        echo "*$table"
        for interface in "${HOST_INTERFACES[@]}"; do
            echo "-I $chain -$direction $interface -m comment --comment $FIREWALL_TAG -j ACCEPT"
        done
        echo COMMIT
    done <<<"$chains" | "$tool-legacy-restore" --wait --noflush
}

close_legacy() {
    "$1-legacy-save" | sed -n "/^\*/p; /^COMMIT/p; /$FIREWALL_TAG/s/^-A/-D/p" |
        "$1-legacy-restore" --wait --noflush
}
