use crate::Rule;

pub(crate) fn rules() -> Vec<Rule> {
    vec![]
}
