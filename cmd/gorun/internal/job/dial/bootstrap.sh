# Starts gorun's agent on a host that has only a POSIX shell. The shell reads
# this script from standard input, so the login shell parses none of it. Shells
# read ahead: the braces make this one take the whole script before it answers,
# and gorun sends nothing until it is asked.
{
	fail() { echo "$*" >&2; exit 1; }
	usable() { mkdir -p -- "$1" 2>/dev/null && [ -O "$1" ] && [ -w "$1" ] && cache=$1; }

	printf '\ngorun-bootstrap platform %s\n' "$(uname -sm)"
	read -r sum size cache || exit 1
	mask=$(umask)
	umask 077
	cache=${cache:-$GORUN_CACHE}
	if [ -n "$cache" ]; then
		usable "$cache"
	else
		usable "${XDG_CACHE_HOME:-${HOME:-/dev/null}/.cache}/gorun" || usable "${TMPDIR:-/tmp}/gorun-$(id -u)"
	fi || fail "no directory for gorun's cache (set GORUN_CACHE): $cache"

	entry=$cache/$sum
	mkdir -p -- "$entry" && touch -- "$entry" || exit 1
	if [ ! -f "$entry/gorun" ]; then
		part=$(mktemp "$entry/.part-XXXXXX") || exit 1
		echo "gorun-bootstrap send"
		if head -c "$size" >"$part" && [ $(($(wc -c <"$part"))) -eq "$size" ] && chmod 700 "$part"; then
			ln -- "$part" "$entry/gorun" 2>/dev/null || [ -f "$entry/gorun" ] || mv -- "$part" "$entry/gorun"
		fi
		rm -f -- "$part"
	fi
	[ -x "$entry/gorun" ] || fail "cannot store and run gorun in $cache (set GORUN_CACHE to another directory)"
	umask "$mask"
	echo "gorun-bootstrap start"
	exec "$entry/gorun" agent-keeper
}
