//! Lowers one op to a module, and runs it on PJRT.

use randhlo::{Array, Op, Registry, runtime::Client};

pub(crate) fn main() -> Result<(), Box<dyn std::error::Error>> {
    let x = Array::new(&[2, 4], &[1.0f32; 8])?;
    let op = Op::new("Dropout").attr("drop_prob", 0.5);
    let lowered = randhlo::lower(&Registry::standard(), &op, &[x.ty().clone()])?;
    println!("{op} is {} lines of MLIR", lowered.text().lines().count());

    let results = Client::new()?.compile(lowered.text())?.run(&[x, Array::key(42)])?;
    for ((name, _), result) in lowered.results().iter().zip(results) {
        println!("{name}: {result:?}");
    }
    Ok(())
}
