# shellcheck shell=bash
# Completion for all gputools. Options and their choices are read from --help,
# and fields from --list-fields, so this file never has to list them.

_gputools() {
    local tool=$1 word=$2 previous=$3 words='' lead='' index
    for ((index = 1; index < COMP_CWORD; index++)); do
        if [[ ${COMP_WORDS[index]} == -- && $tool =~ (allocate|pick|limit|time)$ ]]; then
            declare -F _command_offset >/dev/null && _command_offset $((index + 1))
            return
        fi
    done
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}

    local line options=() value='' meaning=''
    local pattern='^  (-[a-zA-Z])?,? +(--[a-z-]+)( [A-Z=]+)? +(.*)'
    while IFS= read -r line; do
        [[ $line =~ $pattern ]] || continue
        options+=("${BASH_REMATCH[2]}")
        if [[ $previous == "${BASH_REMATCH[1]}" || $previous == "${BASH_REMATCH[2]}" ]]; then
            value=${BASH_REMATCH[2]}${BASH_REMATCH[3]} meaning=${BASH_REMATCH[4]}
        fi
    done < <("$tool" --help 2>/dev/null)

    local files=false
    case $value in
    --fields*)
        lead=${word%"${word##*[,+]}"}
        words="all $("$tool" --list-fields | cut -d' ' -f1)"
        ;;
    --gpu*) words="all $(gpu-info -o gpu --timeout 2 2>/dev/null)" ;;
    *' FILE' | *' PATH') files=true ;;
    *' '*)
        meaning=${meaning##* }
        [[ $meaning == *'|'* ]] && words=${meaning//|/ }
        ;;
    *)
        if [[ $word != -* && $tool =~ (effective|fit|report|top)$ ]]; then
            files=true
        else
            words=${options[*]}
        fi
        ;;
    esac
    COMPREPLY=()
    if $files; then
        compopt -o default 2>/dev/null
    else
        mapfile -t COMPREPLY < <(compgen -P "$lead" -W "$words" -- "${word#"$lead"}")
    fi
}

complete -F _gputools gpu-allocate gpu-info gpu-pick gpu-ps sm-active sm-count sm-effective sm-fit sm-limit sm-load sm-report sm-time sm-top
