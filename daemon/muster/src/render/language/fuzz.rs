//! Checks of an operator's own templates, and of the values that are put into them.

use serde_json::{Value, json};

use super::{Language, MARK, Template, cloud_config, is_line_break, shell_word};
use crate::{
    config::{OwnTemplate, yaml_documents},
    fuzz::{Parser, lossy, seeds},
};

const AWKWARD: &str = "it's $(a) \"b\" #c";

fn built_in(language: Language) -> Template {
    Template { name: "base", language, source: "a\n{% block main %}b{% endblock %}\n" }
}

fn own(source: &str) -> OwnTemplate {
    OwnTemplate { path: "own.j2".into(), text: source.into() }
}

fn values(value: &str) -> Value {
    json!({"v": value, "vars": {"list": [1, "a"]}})
}

fn text(language: Language, source: &str, value: &str) -> Option<String> {
    built_in(language).render_own(Some(&own(source)), &values(value)).ok()
}

fn data(source: &str, value: &str) -> Option<Value> {
    built_in(Language::Yaml).render_data(Some(&own(source)), &values(value)).ok()
}

pub const TEMPLATE: Parser = Parser {
    name: "template",
    check: |input| {
        let source = lossy(input);
        let texts = [Language::Shell, Language::Kickstart, Language::Preseed].map(|it| text(it, &source, AWKWARD));
        assert!(texts.iter().flatten().all(|text| !text.contains(MARK)));
        data(&source, AWKWARD).is_some() || texts.iter().any(Option::is_some)
    },
    seeds: || {
        seeds(&[
            "# it's {{ v }}\nprintf %s \"$(printf '[%s]' {{ v }})\" `a` ${b} $((1))\ncat <<EOF\n[{{ v }}]\nEOF\n",
            "user --gecos=\"{{ v }}\"\n%post --interpreter=/bin/sh\necho {{ v | upper }}\n%end\n",
            "d-i preseed/late_command string true; \\\n printf %s {{ v }}",
            "runcmd:\n{% for it in vars.list %}  - echo {{ it }}\n{% endfor %}key: \"{{ v }}\"\n",
            "{% extends \"base\" %}{# note #}{% block main %}{{ super() }} {{ vars.x | default(1) }}{% endblock %}",
            "{% macro show(it) %}printf [%s] {{ it }}{% endmacro %}{{ show(v) }}{% raw %}${#a}{% endraw %}",
        ])
    },
};

/// Wherever a value is not refused, it comes back unchanged and adds no line.
pub const QUOTING: Parser = Parser {
    name: "quoting",
    check: |input| {
        let value = &*lossy(input);
        assert_eq!(shlex::split(&shell_word(value)).unwrap(), [value]);
        let mut is_accepted = false;
        for language in [Language::Shell, Language::Grub, Language::Kickstart] {
            let Some(line) = text(language, "say {{ v }} \"{{ v }}\" '{{ v }}'", value) else { continue };
            assert_eq!(shlex::split(&line).unwrap(), ["say", value, value, value]);
            is_accepted = true;
        }
        for (language, source) in [
            (Language::Kickstart, "%post\necho {{ v }}\n%end\n"),
            (Language::Preseed, "d-i preseed/late_command string echo {{ v }}\n"),
            (Language::Ipxe, "kernel {{ v }}\n"),
            (Language::DhcpServer, "filename \"{{ v }}\";\n"),
        ] {
            let lines = |text: &str| text.matches(is_line_break).count();
            assert!(text(language, source, value).is_none_or(|text| lines(&text) == lines(source)));
        }
        let document = json!({"key": value});
        assert_eq!(data("key: {{ v }}", value).as_ref(), Some(&document));
        assert_eq!(yaml_documents(cloud_config(&document).as_bytes()), Ok(vec![document]));
        is_accepted
    },
    seeds: || seeds(&[AWKWARD, "plain-1.0", "x\n%end\n", "a: b\u{2028}\\ `é`"]),
};
