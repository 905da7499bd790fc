# Starts gorun's agent on a host that has only a POSIX shell. The shell reads
# this script from standard input, so the login shell parses none of it. Shells
# and head read ahead: the braces make this one take the whole script before it
# answers, and gorun sends nothing more until it has the answer to each order.
{
	# gorun sets marker1, marker2, cache and original here.

	# The marker comes in halves, so that an echo of this script does not hold it.
	# The write can fail for a while, if another process has made the output non-blocking.
	say() {
		tries=100
		until printf '%s%s %s %s\n' "$marker1" "$marker2" "${SLURMD_NODENAME:--}" "$*"; do
			[ $((tries -= 1)) -gt 0 ] || return
			sleep 0.02
		done 2>/dev/null
	}
	fail() { say failed "$*"; exit 1; }
	# What a login script has left running may keep the output open.
	trap 'say ended' EXIT

	# An empty file is a script that succeeds, unless the file system is mounted noexec.
	runs() { "$1" || { touch -- "$1" && chmod -- 700 "$1" && "$1"; }; }
	usable() { mkdir -p -- "$1" && [ -O "$1" ] && [ -w "$1" ] && runs "$1/.runs" && cache=$1; } 2>/dev/null
	choose_cache() {
		cache=${cache:-$GORUN_CACHE}
		if [ -n "$cache" ]; then
			usable "$cache" || fail "cannot store and run programs in $cache (set GORUN_CACHE to another directory)"
		else
			set -- "${XDG_CACHE_HOME:-${HOME:-/dev/null}/.cache}/gorun" "${TMPDIR:-/tmp}/gorun-$(id -u)"
			usable "$1" || usable "$2" || fail "cannot store and run programs in $1 or $2 (set GORUN_CACHE to another directory)"
		fi
	}

	# store makes its input the cache's gorun, if the command in its arguments approves.
	store() {
		part=$(mktemp "$entry/.part-XXXXXX") || return
		if head -c "$size" >"$part" && "$@" && chmod 700 "$part"; then
			ln -- "$part" "$gorun" 2>/dev/null || [ -f "$gorun" ] || mv -- "$part" "$gorun"
		fi
		rm -f -- "$part"
	}
	has_size() { [ $(($(wc -c <"$part"))) -eq "$size" ]; }
	has_sum() { [ "$(sha256sum <"$part")" = "$sum  -" ]; }

	platform=$(uname -sm) mask=$(umask) wanted=
	umask 077
	say "$platform"
	# Under srun each order goes to all hosts, also those that it does not concern.
	while read -r order sum size target; do
		case $order in
		offer)
			if [ "$target" = "$platform" ]; then
				choose_cache
				entry=$cache/$sum gorun=$cache/$sum/gorun
				mkdir -p -- "$entry" && touch -- "$entry" || fail "cannot write to $cache (set GORUN_CACHE to another directory)"
				# A shared file system saves gorun's link from carrying a copy for each host.
				[ -f "$gorun" ] || { [ -f "$original" ] && store has_sum <"$original"; } 2>/dev/null
				[ -f "$gorun" ] || wanted=yes
			fi
			;;
		take)
			if [ -n "$wanted" ]; then
				store has_size
				[ -x "$gorun" ] || fail "cannot store gorun in $cache (set GORUN_CACHE to another directory)"
			else
				head -c "$size" >/dev/null
			fi
			wanted=
			;;
		agent-keeper)
			umask "$mask"
			say ready
			"$gorun" "$order"
			exit
			;;
		*)
			# Under srun this shell must not remain: a signal for the ranks would end it, and the task with it.
			# So this is its last chance to report a gorun that does not start, as for want of a library.
			said=$("$gorun" --version 2>&1 </dev/null) || fail "gorun does not run there: $said"
			umask "$mask"
			say ready
			exec "$gorun" "$order"
			;;
		esac
		if [ -n "$wanted" ]; then say wanted; else say ready; fi
	done
	exit 1
}
