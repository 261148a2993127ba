# shellcheck shell=bash
# Completion for all gputools. Options and their choices are read from --help,
# and fields from --list-fields, so this file never has to list them.

_gputools() {
    local tool=$1 word=$2 previous=$3 words='' lead='' index
    for ((index = 1; index < COMP_CWORD; index++)); do
        if [[ ${COMP_WORDS[index]} == -- && $tool =~ (allocate|pick|limit|time|try)$ ]]; then
            if declare -F _command_offset >/dev/null; then _command_offset $((index + 1)); else compopt -o default; fi
            return
        fi
    done
    # Bash splits words at a colon, as in the MIG device 0:1.
    local typed=''
    if [[ $previous == : ]]; then
        typed=${COMP_WORDS[COMP_CWORD - 2]}: previous=${COMP_WORDS[COMP_CWORD - 3]}
    elif [[ ${COMP_WORDS[COMP_CWORD]} == : ]]; then
        typed=$previous: previous=${COMP_WORDS[COMP_CWORD - 2]} word=''
    fi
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

    [[ $previous == "${COMP_WORDS[0]}" && $word != -* && $tool =~ (allocate|limit|load)$ ]] && value=--gpu
    local files=false
    case $value in
    --fields*)
        lead=${word%"${word##*[,+]}"}
        words="all $("$tool" --list-fields | cut -d' ' -f1)"
        ;;
    --gpu*) words=$(compgen -W "all $(gpu-info -o gpu --timeout 2 2>/dev/null)" -- "$typed" | cut -c$((${#typed} + 1))-) ;;
    *' FILE' | *' PATH' | *' DIR') files=true ;;
    *' '*)
        meaning=${meaning##* }
        [[ $meaning == *'|'* ]] && words=${meaning//|/ }
        ;;
    *)
        if [[ $word != -* && $tool =~ (effective|fit|idle|pick|report|time|top|try)$ ]]; then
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

complete -F _gputools gpu-allocate gpu-idle gpu-info gpu-pick gpu-ps sm-active sm-count sm-effective sm-fit sm-limit sm-load sm-report sm-time sm-top sm-try
