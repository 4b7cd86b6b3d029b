//! Keys and samplers.
//!
//! Three layers keep the generators apart from the distributions: a `Source` hands out bits,
//! [`variates`] turns bits into standard variates, and the rules turn those into samples.

mod classes;
mod continuous;
mod counts;
mod direct;
mod feistel;
mod gamma;
mod integers;
mod interval;
mod keys;
mod log_gamma;
mod parameters;
mod pathwise;
mod permutation;
mod quadrature;
mod rows;
mod shares;
mod special;
mod truncated;
mod variates;

use crate::Rule;

pub(crate) fn rules() -> Vec<Rule> {
    let families = [
        keys::rules(),
        continuous::rules(),
        truncated::rules(),
        gamma::rules(),
        log_gamma::rules(),
        shares::rules(),
        integers::rules(),
        counts::rules(),
        classes::rules(),
        permutation::rules(),
    ];
    families.concat()
}
