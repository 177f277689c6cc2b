# shellcheck shell=bash
# Bash completion for xportctl. Commands and options are read from its help.

_xportctl() {
	local cur prev words cword word command='' operands=0 skip=''
	_init_completion -n : || return

	case $prev in
	--socket) _filedir && return ;;
	--size | --duration | --interval | --timeout | --log | --max-lag | --wait | --count) return ;;
	esac
	for word in "${words[@]:1:cword-1}"; do
		if [[ $skip ]]; then
			skip=''
		elif [[ $word == --@(socket|size|duration|interval|timeout|log|max-lag|wait|count) ]]; then
			skip=yes
		elif [[ $word != -?* ]]; then
			[[ $command ]] && ((++operands))
			command=${command:-$word}
		fi
	done

	local choices
	if [[ $cur == -* ]]; then
		choices=$("$1" ${command:+"$command"} --help 2>/dev/null | awk '/^  --/ { print $1 }')
	elif [[ ! $command ]]; then
		choices=$("$1" --help | awk '/^$/ { on = 0 } on { print $1 } /^Commands:/ { on = 1 }')
	else
		case $command:$operands in
		ping:0 | bench:0) _known_hosts_real -- "$cur" ;;
		send:0 | subscribe:0) compopt -o nospace && _known_hosts_real -c -- "$cur" ;;
		send:1 | keygen:0) _filedir ;;
		esac
		return
	fi
	mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$cur")
}

complete -F _xportctl xportctl
