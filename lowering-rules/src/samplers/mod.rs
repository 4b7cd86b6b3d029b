//! Keys and samplers.
//!
//! Three layers keep the generators apart from the distributions: [`source`] hands out bits,
//! [`variates`] turns bits into standard variates, and the rules turn those into samples.

mod categorical;
mod continuous;
mod counts;
mod gamma;
mod integers;
mod interval;
mod keys;
mod multinomial;
mod parameters;
mod permutation;
mod rejection;
mod rows;
mod source;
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
        integers::rules(),
        counts::rules(),
        categorical::rules(),
        multinomial::rules(),
        permutation::rules(),
    ];
    families.concat()
}
