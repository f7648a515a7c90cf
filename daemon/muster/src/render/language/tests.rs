use std::process::Command;

use serde_json::json;

use super::*;

const HOSTILE: [&str; 12] = [
    "",
    "it's",
    "$(exit 3) `exit 3` ${x} \\",
    "a\n}\nexit 3",
    "'\\''",
    "é\"*; exit 3 #",
    "\"; exit 3; \"",
    "x\n%end\n%post\n",
    "%end",
    "a\u{2028}%end\u{85}b\rc",
    "a: b\n- c",
    "true",
];

fn own(text: &str) -> OwnTemplate {
    OwnTemplate { path: "own.j2".into(), text: text.into() }
}

fn render(language: Language, source: &str, value: &str) -> Result<String, RenderError> {
    Template { name: "t", language, source: "" }.render_own(Some(&own(source)), &json!({"v": value}))
}

fn run(shell: &str, script: &str) -> String {
    let output = Command::new(shell).args(["-c", script]).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{script}");
    String::from_utf8(output.stdout).unwrap()
}

/// Each prints the value between brackets.
const SCRIPTS: [&str; 7] = [
    "printf [%s] {{ v }}",
    "printf %s \"[{{ v }}]\"",
    "printf %s '[{{ v }}]'",
    "# it's {{ v }}\nprintf [%s] {{ v }} # \"{{ v }}",
    "printf %s \"$(printf '[%s]' {{ v }})\"",
    ": <<'A' <<-B\n'\nA\n\t\"\n\tB\nx={{ v }}; printf %s \"[${x}]\"",
    "{% macro show(it) %}printf [%s] {{ it }}{% endmacro %}{{ show(v) }}",
];

#[test]
fn a_real_shell_reads_back_exactly_the_value_wherever_it_stands() {
    for value in HOSTILE {
        let built_in = Template { name: "t", language: Language::Shell, source: SCRIPTS[0] };
        assert_eq!(run("sh", &built_in.render(&json!({"v": value})).unwrap()), format!("[{value}]"));
        for script in SCRIPTS {
            assert_eq!(run("sh", &render(Language::Shell, script, value).unwrap()), format!("[{value}]"), "{script}");
        }
        for script in ["cat <<EOF\n[{{ v }}]\nEOF\n", "cat <<'EOF'\n[{{ v }}]\nEOF\n"] {
            assert_eq!(run("sh", &render(Language::Shell, script, value).unwrap()), format!("[{value}]\n"));
        }
    }
}

#[test]
fn where_no_quoting_is_sure_only_plain_values_pass() {
    for script in ["`{{ v }}`", "${x:-{{ v }}}", "$(({{ v }}))", "\\{{ v }}", "${{ v }}", "\"$(case a in a) {{ v }}"] {
        assert!(render(Language::Shell, script, "plain-1.0").is_ok(), "{script}");
        assert!(render(Language::Shell, script, "a b").is_err(), "{script}");
    }
    for value in ["EOF", "a\nEOF\nexit"] {
        assert!(render(Language::Shell, "cat <<EOF\n{{ v }}\nEOF\n", value).is_err());
    }
}

#[test]
fn a_value_in_a_kickstart_script_adds_no_line_and_comes_back_whole() {
    for value in HOSTILE {
        for script in SCRIPTS {
            let text =
                render(Language::Kickstart, &format!("lang 'x\n%post --log=/a\n{script}\n%end\n"), value).unwrap();
            assert_eq!(text.split(is_line_break).count(), script.lines().count() + 4, "{text}");
            let body = text.split_once("/a\n").unwrap().1.strip_suffix("%end\n").unwrap();
            assert_eq!(run("bash", body), format!("[{value}]"));
        }
    }
}

#[test]
fn a_value_cannot_open_or_close_a_kickstart_section() {
    let refused = [
        ("lang {{ v }}", "a\n%pre"),
        ("lang {{ v }}", "a\u{2028}%pre"),
        ("{{ v }} /tmp/x", "%include"),
        ("%packages\n{{ v }}", "%end"),
        ("%pre\ncat <<STORAGE\npart {{ v }}", "/\nclearpart --all"),
        ("%post\ncat <<EOF\n{{ v }}", "%end"),
        ("%post\ncat <<EOF\nx {{ v }}", "a\n %end"),
        ("%post --interpreter=/usr/bin/python3\nprint('{{ v }}')", "')"),
    ];
    for (source, value) in refused {
        assert!(render(Language::Kickstart, source, value).is_err(), "{source}");
    }
    let command = |source| render(Language::Kickstart, source, "a \"#b'").unwrap();
    assert_eq!(command("%post\n%end\nuser --gecos={{ v }}"), "%post\n%end\nuser --gecos='a \"#b'\\'''");
    assert_eq!(command("user --gecos=\"{{ v }}\""), "user --gecos=\"\"'a \"#b'\\'''\"\"");
}

#[test]
fn a_preseed_answer_is_literal_and_a_command_is_shell() {
    assert_eq!(render(Language::Preseed, "d-i a/b string {{ v }}", "it's $(x)").unwrap(), "d-i a/b string it's $(x)");
    let command =
        render(Language::Preseed, "d-i preseed/late_command string true; \\\n printf %s {{ v }}", "it's $(x)");
    assert_eq!(run("sh", command.unwrap().split_once("string").unwrap().1), "it's $(x)");
    for value in ["a\nd-i x", "a\\", r"a\nd-i x"] {
        assert!(render(Language::Preseed, "d-i a/b string {{ v }}", value).is_err());
    }
}

#[test]
fn values_in_yaml_and_json_never_meet_the_parser() {
    let data = |source, values| {
        Template { name: "t", language: Language::Yaml, source: "" }.render_data(Some(&own(source)), &values)
    };
    for value in HOSTILE {
        let yaml = "a: {{ v }}\nb: x-{{ v }}\nc: [\"{{ n }}\", {{ n }}]\nd: |\n  {{ v }}\ne: {{ list }}\n";
        assert_eq!(
            data(yaml, json!({"v": value, "n": 1, "list": [value]})).unwrap(),
            json!({"a": value, "b": format!("x-{value}"), "c": ["1", 1], "d": format!("{value}\n"), "e": [value]})
        );
        let commands = data("late-commands:\n- printf [%s] {{ v }}\n- [echo, {{ v }}]", json!({"v": value})).unwrap();
        assert_eq!(run("sh", commands["late-commands"][0].as_str().unwrap()), format!("[{value}]"));
        assert_eq!(commands["late-commands"][1], json!(["echo", value]));
        let json = r#"{"a": {{ v }}, "{{ v }}!": "<{{ v }}>"}"#;
        assert_eq!(
            data(json, json!({"v": value})).unwrap(),
            json!({"a": value, format!("{value}!"): format!("<{value}>")})
        );
    }
    assert_eq!(data("mode: 0644", json!({})).unwrap(), json!({"mode": 0o644}));
    assert!(data("a: [", json!({})).unwrap_err().to_string().starts_with("own.j2: what it renders is not valid"));
    assert_eq!(cloud_config(&json!("\u{85}é")), "#cloud-config\n\"\\u0085é\"\n");
}

#[test]
fn a_block_is_replaced_and_mistakes_have_their_line() {
    let base = Template { name: "t", language: Language::Shell, source: "a {% block b %}{{ v }}{% endblock %} c" };
    let render = |block: &str| {
        let own = own(&format!("{{% extends 't' %}}\n{{% block b -%}}\n{block}{{% endblock %}}"));
        base.render_own(Some(&own), &json!({"v": "x y", "vars": {"rack": 4, "on": true}}))
            .map_err(|error| error.to_string())
    };
    assert_eq!(render("{{ super() }} {{ vars.rack }} {{ vars.on }}").unwrap(), "a 'x y' 4 true c");
    assert_eq!(render("{{ vars.row | default(1) }}{% if vars.aisle is defined %}!{% endif %}").unwrap(), "a 1 c");
    let mistakes = [
        ("nope\n{{ nope }}", "own.j2:4: `nope` is undefined"),
        ("{% if false %}\n\n{{ [vars.rak] }}{% endif %}", "own.j2:5: `vars.rak` is undefined"),
        ("\n{{ vars.rack.x }}", "own.j2:4: `vars.rack.x` is undefined"),
        ("{{ [v.x] }}", "own.j2:3: "),
        ("{% endblock %}\n{% block bb %}", "own.j2:4: there is no block `bb`; there are: b"),
        ("{% endblock %}{# a #}\n%post\n{% block c %}", "own.j2:4: after `extends`, text outside a block is lost"),
        ("${#PATH}", "own.j2:3: syntax error: `{#` begins a comment"),
        ("\n{% if %}", "own.j2:4: syntax error"),
        ("\n`{{ v }}`", "own.j2:4: a value cannot be quoted"),
    ];
    for (block, start) in mistakes {
        let error = render(block).unwrap_err();
        assert!(error.starts_with(start), "{block}: {error}");
    }
}

#[test]
fn what_a_dhcp_server_would_interpret_is_refused() {
    let url = "tftp://10.0.0.1/a-b.efi";
    assert_eq!(render(Language::DhcpServer, "{{ v }}", url).unwrap(), url);
    for value in ["a,b", "a\"", "a;", "#", "a\nb"] {
        assert!(render(Language::DhcpServer, "{{ v }}", value).is_err(), "{value}");
    }
}

#[test]
fn what_ipxe_or_grub_would_interpret_is_refused_or_quoted() {
    assert_eq!(render(Language::Ipxe, "echo {{ v }}", "ds=nocloud;s=x").unwrap(), "echo ds=nocloud;s=x");
    for value in ["a\nshell", "${x}", "||", "#", "a\\", "a b"] {
        assert!(render(Language::Ipxe, "echo {{ v }}", value).is_err(), "{value}");
    }
    assert!(render(Language::Ipxe, "echo ${{ v }}", "{x}").is_err());
    assert_eq!(render(Language::Grub, "echo \"{{ v }}\"", "$a;b").unwrap(), "echo \"\"'$a;b'\"\"");
    assert!(render(Language::Grub, "echo {{ v }}", "a\nreboot").is_err());
}

#[test]
fn a_namespace_that_holds_itself_is_an_error() {
    let with = |value: &str| format!("{{% set it = namespace() %}}{{% set it.inner = {value} %}}{{{{ it }}}}");
    assert!(render(Language::Shell, &with("1"), "").is_ok());
    assert!(render(Language::Shell, &with("it"), "").is_err());
}
