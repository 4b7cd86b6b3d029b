//! Legalizes a module whose dropout has no key, then runs three steps with the key that it gains.

use randhlo::{Array, LegalizeOptions, Registry, runtime::Client};

const MODULE: &str = r#"
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y, %mask = "randhlo.Dropout"(%x) {drop_prob = 0.5, has_side_effect = true}
      : (tensor<8xf32>) -> (tensor<8xf32>, tensor<8xui8>)
  return %y : tensor<8xf32>
}"#;

/// Prints each step's result.
pub fn main() -> Result<(), Box<dyn std::error::Error>> {
    let legalized = randhlo::legalize(&Registry::standard(), MODULE, &LegalizeOptions::default())?;
    let step = Client::new()?.compile(legalized.text())?;

    let (x, mut key) = (Array::new(&[8], &[1.0f32; 8])?, Array::key(42));
    for _ in 0..3 {
        let mut results = step.run(&[x.clone(), key])?;
        key = results.remove(1);
        println!("{:?}", results[0].to_vec::<f32>()?);
    }
    Ok(())
}
