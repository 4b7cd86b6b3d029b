//! Keeps the docs true. `UPDATE_DOCS=1 cargo test --test suite docs` rewrites the op reference.

use crate::{
    cli,
    support::{Case, REGISTRY, known_cases},
};
use randhlo::{Emit, Target, rules::Framework};
use std::{fs, path::PathBuf};

fn path(page: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), page].iter().collect()
}

fn read(page: &str) -> String {
    fs::read_to_string(path(page)).unwrap()
}

fn assert_ends_with(page: &str, generated: &str) {
    const MARKER: &str = "<!-- The rest is made from the registry, by tests/suite/docs.rs. -->\n";
    let expected = format!("{}{MARKER}{generated}", read(page).split(MARKER).next().unwrap());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path(page), &expected).unwrap();
    }
    assert!(read(page) == expected, "{page} is stale; run this test with UPDATE_DOCS=1");
}

#[test]
fn the_op_reference_is_what_describe_prints() {
    let mut expected = String::from("\n| Op | What it does |\n|---|---|\n");
    for signature in REGISTRY.signatures() {
        let name = signature.name();
        expected += &format!("| [{name}](#{}) | {} |\n", name.to_lowercase(), signature.help());
    }
    for name in REGISTRY.signatures().map(|signature| signature.name()) {
        expected +=
            &format!("\n### {name}\n\n```text\n{}```\n", cli::stdout(&format!("describe {name}")));
    }
    assert_ends_with("docs/ops.md", &expected);
}

#[test]
fn the_op_names_are_the_aliases_in_the_registry() {
    let mut expected = String::new();
    for framework in [Framework::Aten, Framework::Onnx, Framework::MegEngine] {
        let title = framework.name();
        expected += &format!("\n## {title}\n\n| {title} | randhlo | Arguments | Notes |\n");
        expected += "|---|---|---|---|\n";
        for signature in REGISTRY.signatures() {
            for alias in signature.aliases().iter().filter(|it| it.framework == framework) {
                let (theirs, ours) = (alias.names.join("`, `"), signature.name());
                let (arguments, note) =
                    (alias.arguments_in_words(), alias.note.unwrap_or_default());
                expected += &format!("| `{theirs}` | {ours} | {arguments} | {note} |\n");
            }
        }
    }
    assert_ends_with("docs/op-names.md", &expected);
}

#[test]
fn the_table_of_what_each_op_needs_is_what_it_emits() {
    const SHOWN: &str = "while case reduce sort gather scatter dynamic_slice dynamic_update_slice dot_general count_leading_zeros";
    let mut rows: Vec<(String, Vec<&str>)> = vec![];
    for signature in REGISTRY.signatures() {
        let lower = |line: &str| {
            let mut case = Case::new(line);
            case.op = case.op.target(Target::Generic);
            case.lower(Emit::Fused).unwrap().text().to_owned()
        };
        let mut text = String::from_iter(known_cases(signature.name()).map(|line| lower(&line)));
        // Only a draw of more than 2^26 words looks the keys of mix32's runs up.
        let shaped = known_cases(signature.name()).filter(|line| line.contains(" shape=")).take(1);
        text.extend(shaped.map(|line| lower(&format!("{line} shape=100000000 algorithm=mix32"))));
        if let name @ ("Dropout" | "AlphaDropout") = signature.name() {
            text += &lower(&format!("{name} 100000000xf32 drop_prob=0.5 algorithm=mix32"));
        }
        let needs = SHOWN.split(' ').filter(|op| text.contains(&format!("stablehlo.{op}\"")));
        let needs = Vec::from_iter(needs.map(|op| format!("`{op}`"))).join(", ");
        match rows.iter_mut().find(|(own, _)| *own == needs) {
            Some((_, ops)) => ops.push(signature.name()),
            None => rows.push((needs, vec![signature.name()])),
        }
    }
    let rows = rows.iter().map(|(needs, ops)| format!("| {} | {needs} |\n", ops.join(", ")));
    assert_ends_with(
        "docs/backends.md",
        &format!("\n| Ops | Also need |\n|---|---|\n{}", String::from_iter(rows)),
    );
}

#[test]
fn the_readme_shows_real_output() {
    let readme = read("README.md");
    let (_, session) = readme.split_once("$ ./dev run ").unwrap();
    let (arguments, rest) = session.split_once('\n').unwrap();
    assert!(rest.starts_with(&cli::stdout(&format!("run {arguments}"))));
}

#[test]
fn the_guide_to_adding_a_rule_quotes_its_examples() {
    let guide = read("docs/adding-a-rule.md");
    let sources = [
        "examples/custom_rule.rs",
        "examples/custom_generator.rs",
        "examples/custom_target.rs",
        "lowering-rules/src/samplers/log_gamma.rs",
    ];
    let examples = sources.map(read).concat();
    let quotes: Vec<_> =
        guide.split("```rust\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    assert!(!quotes.is_empty());
    for line in quotes.iter().flat_map(|quote| quote.lines()) {
        assert!(examples.contains(line), "{line}");
    }
}

#[test]
fn every_link_leads_to_a_file() {
    let pages = fs::read_dir(path("docs")).unwrap().map(|entry| entry.unwrap().path());
    for page in pages.filter(|page| page.extension().unwrap() == "md").chain([path("README.md")]) {
        for link in fs::read_to_string(&page).unwrap().split("](").skip(1) {
            let target = link.split([')', '#']).next().unwrap();
            let exists = target.contains("://") || page.with_file_name(target).exists();
            assert!(exists, "{} links to {target}", page.display());
        }
    }
}
