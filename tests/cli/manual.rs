//! Keeps `--help`, `--list-fields`, the completions and the man pages in agreement.

use std::collections::BTreeSet;
use std::fs;

use crate::support::{Machine, ROOT, TOOLS, manual};

type Words = BTreeSet<String>;

fn words(text: &str) -> Words {
    text.split_whitespace().map(String::from).collect()
}

fn section<'a>(page: &'a str, name: &str) -> &'a str {
    let rest = page.split_once(&format!(".Sh {name}\n")).unwrap().1;
    rest.split(".Sh ").next().unwrap()
}

/// Each option's names, and the choices for its value.
fn options_in_help(machine: &Machine, tool: &str) -> Vec<(Vec<String>, Words)> {
    let help = machine.run(&format!("{tool} --help")).ok();
    let option = |line: &str| {
        let names = line[..24]
            .split([' ', ','])
            .filter(|word| word.starts_with('-'));
        let choices = line.rsplit(' ').next().filter(|word| word.contains('|'));
        (
            names.map(String::from).collect(),
            words(&choices.unwrap_or("").replace('|', " ")),
        )
    };
    help.lines()
        .filter(|line| line.trim_start().starts_with('-'))
        .map(option)
        .collect()
}

/// Each option's names, and its text.
fn options_on_page(page: &str) -> Vec<(Vec<String>, &str)> {
    let items = section(page, "DESCRIPTION").split(".It Fl ").skip(1);
    let names = |item: &str| {
        let heading = item.lines().next().unwrap().split(" Ar ").next().unwrap();
        heading
            .split(" , Fl ")
            .map(|name| format!("-{name}"))
            .collect()
    };
    items.map(|item| (names(item), item)).collect()
}

fn fields(machine: &Machine, tool: &str) -> Words {
    words(
        &machine
            .run(&format!("{tool} --list-fields | cut -d' ' -f1"))
            .ok(),
    )
}

#[test]
fn each_page_has_the_options_and_choices_of_the_help_and_the_tool_takes_them() {
    let (machine, shared) = (Machine::without_driver(), manual("gputools.7"));
    for tool in TOOLS {
        let page = manual(&format!("{tool}.1"));
        let mut own = options_on_page(&page).into_iter().peekable();
        for (names, choices) in options_in_help(&machine, tool) {
            let is_it = |(headed, _): &(Vec<String>, &str)| *headed == names;
            let (_, item) = own
                .next_if(is_it)
                .or_else(|| options_on_page(&shared).into_iter().find(is_it))
                .unwrap_or_else(|| panic!("{tool} {names:?} is on no page"));
            for choice in &choices {
                assert!(
                    item.contains(&format!("Cm {choice}")),
                    "{tool} {names:?} {choice}"
                );
                machine
                    .run(&format!("{tool} {} {choice} -V", names[0]))
                    .ok();
            }
            for name in &names {
                assert!(
                    !machine
                        .run(&format!("{tool} {name}"))
                        .stderr
                        .contains("unknown option")
                );
            }
        }
        assert_eq!(own.next(), None, "{tool}");
    }
}

/// The names of the man pages.
fn pages() -> impl Iterator<Item = String> {
    let entries = fs::read_dir(format!("{ROOT}/man")).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name != "CHANGELOG.md")
}

#[test]
fn each_page_starts_with_an_example_and_spells_out_its_abbreviations() {
    for name in pages() {
        let page = manual(&name);
        let opening = section(&page, "DESCRIPTION").split(".Pp\n").next().unwrap();
        assert!(opening.contains(".Bd -literal"), "{name}");
        // mdoc adds one dash, so a long option needs another.
        let lacks_dash = |rest: &str| rest.bytes().take(2).all(|byte| byte.is_ascii_lowercase());
        assert!(!page.split("Fl ").skip(1).any(lacks_dash), "{name}");
        let words: Vec<&str> = page.split([' ', '\n', ',', '.']).collect();
        for short in ["SM", "SMs", "MIG", "MPS", "GPM", "DCGM"] {
            let bare = words.iter().position(|word| *word == short);
            let start = format!("({}", short.trim_end_matches('s'));
            let explained = words.iter().position(|word| word.starts_with(&start));
            assert!(
                bare.is_none() || explained.is_some_and(|at| Some(at) < bare),
                "{short} in {name}"
            );
        }
    }
}

#[test]
fn each_page_defines_exactly_the_fields_of_its_tool() {
    let machine = Machine::without_driver();
    for tool in TOOLS {
        let page = manual(&format!("{tool}.1"));
        let items = section(&page, "OUTPUT")
            .lines()
            .filter_map(|line| line.strip_prefix(".It Cm "));
        let defined: Words = items
            .flat_map(|item| item.split(" , "))
            .map(String::from)
            .collect();
        assert_eq!(defined, fields(&machine, tool), "{tool}");
    }
}

#[test]
fn bash_completes_options_choices_and_fields() {
    let machine = Machine::new("mixed");
    let complete = |tool: &str, previous: &str, word: &str| {
        let script = format!(
            ". $ROOT/tools/completions/gputools.bash; complete -p {tool} >/dev/null; COMP_WORDS=({tool} {previous} '{word}'); \
             COMP_CWORD=2; _gputools {tool} '{word}' {previous}; echo ${{COMPREPLY[@]}}"
        );
        words(&machine.run(&script).ok())
    };
    for tool in TOOLS {
        let options = options_in_help(&machine, tool);
        let long: Words = options
            .iter()
            .map(|(names, _)| names[names.len() - 1].clone())
            .collect();
        assert_eq!(complete(tool, "-n", "--"), long);
        for (names, choices) in options.iter().filter(|(_, choices)| !choices.is_empty()) {
            assert_eq!(complete(tool, &names[0], ""), *choices);
        }
        assert_eq!(
            complete(tool, "-o", ""),
            &fields(&machine, tool) | &words("all")
        );
    }
    assert_eq!(
        complete("sm-active", "-o", "+uuid,t"),
        words("+uuid,task +uuid,time +uuid,tensor +uuid,temperature +uuid,throttle")
    );
    assert_eq!(complete("sm-count", "-i", ""), words("all 0 1 2 3 4 5 6 7"));
    let of_mig = |line: &str, count: usize, arguments: &str| {
        let script = format!(
            ". $ROOT/tools/completions/gputools.bash; COMP_WORDS=({line}); COMP_CWORD={count}; _gputools {arguments}; echo ${{COMPREPLY[@]}}"
        );
        Machine::new("mig").run(&script)
    };
    of_mig("sm-active -i 0 :", 3, "sm-active '' 0").gives("0 3");
    of_mig("sm-load 0", 1, "sm-load 0 sm-load").gives("0:0 0:3");
}

#[test]
#[ignore = "needs zsh"]
fn zsh_completes_options_choices_and_fields() {
    let machine = Machine::without_driver();
    for tool in TOOLS {
        let setup = format!(
            "service={tool} words=({tool} -) CURRENT=2; _arguments() {{ print -rl -- $@ }}"
        );
        let specs = machine
            .run(&format!(
                "zsh -fc '{setup}; () {{ . $ROOT/tools/completions/_gputools }}'"
            ))
            .ok();
        for (names, choices) in options_in_help(&machine, tool) {
            for name in names {
                let spec = specs
                    .lines()
                    .find(|spec| spec.split(['[', '+', '=']).next() == Some(&name))
                    .unwrap();
                let action = words(
                    &spec
                        .rsplit(':')
                        .next()
                        .unwrap()
                        .replace(['(', ')', '}'], " "),
                );
                assert!(action.is_superset(&choices), "{spec}");
                assert!(
                    name != "-o" || action.is_superset(&fields(&machine, tool)),
                    "{spec}"
                );
            }
        }
    }
}

#[test]
#[ignore = "needs fish"]
fn fish_completes_options_choices_and_fields() {
    let machine = Machine::without_driver();
    for tool in TOOLS {
        machine
            .run(&format!(
                "cp $ROOT/tools/completions/gputools.fish {tool}.fish"
            ))
            .ok();
        let complete = |line: &str| {
            words(&machine.run(&format!("HOME=$PWD fish --no-config -c 'source {tool}.fish; complete -C \"{tool} {line}\"' | cut -f1")).ok())
        };
        let options = options_in_help(&machine, tool);
        assert_eq!(
            complete("--"),
            options
                .iter()
                .map(|(names, _)| names[names.len() - 1].clone())
                .collect()
        );
        for (names, choices) in options.iter().filter(|(_, choices)| !choices.is_empty()) {
            assert!(
                complete(&format!("{} ", names[0])).is_superset(choices),
                "{tool} {names:?}"
            );
        }
        assert!(
            complete("-o +").iter().any(|word| word.starts_with('+')),
            "{tool}"
        );
        assert!(tool != "sm-limit" || complete("0 16 -- ech").contains("echo"));
        assert!(
            complete("-o ").is_superset(&fields(&machine, tool)),
            "{tool}"
        );
    }
}

/// An example that shows output must print exactly that, on a fake H100 if it needs a GPU.
#[test]
fn the_examples_print_what_they_show() {
    let mut checked = 0;
    for page in pages().map(|name| manual(&name)) {
        for block in crate::support::examples(&page).filter(|block| block.starts_with("$ ")) {
            let (commands, output): (Vec<&str>, Vec<&str>) =
                block.lines().partition(|line| line.starts_with(['$', ' ']));
            if !output.is_empty() {
                let script: Vec<&str> = commands.iter().map(|line| &line[2..]).collect();
                let script = format!("cp $ROOT/tests/logs/h200.log .\n{}", script.join("\n"));
                Machine::new("h100").run(&script).gives(&output.join("\n"));
                checked += 1;
            }
        }
    }
    assert!(checked >= 8, "{checked}");
}
