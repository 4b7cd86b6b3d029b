//! Polynomials through weighted points.

/// The polynomial of each degree up to `most` that has the least sum of squared errors, each error
/// divided by its point's tolerance. A point is x, y and that tolerance. The constant term comes first.
pub fn polynomials(points: &[[f64; 3]], most: usize) -> impl Iterator<Item = Vec<f64>> {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let mut rest = Vec::from_iter(points.iter().map(|[_, y, tolerance]| y / tolerance));
    // Gram and Schmidt's orthonormal polynomials, each by its weighted values and by its coefficients.
    let (mut basis, mut fit) = (Vec::<[Vec<f64>; 2]>::new(), vec![0.0; most + 1]);
    (0..=most).map(move |degree| {
        let [mut values, mut terms] = match basis.last() {
            None => [points.iter().map(|it| it[2].recip()).collect(), vec![1.0]],
            Some([values, terms]) => [
                values.iter().zip(points).map(|(y, it)| y * it[0]).collect(),
                [&[0.0], &terms[..]].concat(),
            ],
        };
        for [other_values, other_terms] in &basis {
            let share = dot(&values, other_values);
            add(&mut values, -share, other_values);
            add(&mut terms, -share, other_terms);
        }
        let length = dot(&values, &values).sqrt();
        values.iter_mut().chain(&mut terms).for_each(|it| *it /= length);
        let share = dot(&rest, &values);
        add(&mut rest, -share, &values);
        add(&mut fit, share, &terms);
        basis.push([values, terms]);
        fit[..=degree].to_vec()
    })
}

fn add(sum: &mut [f64], factor: f64, terms: &[f64]) {
    sum.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_polynomial_is_found_again_at_its_own_degree() {
        let point = |x: f64| [x, 2.0 - x + 0.5 * x * x * x, 1.0 + x * x];
        let points = [-1.0, -0.5, 0.0, 0.25, 0.5, 1.0].map(point);
        let cubic = super::polynomials(&points, 3).last().unwrap();
        assert!(
            cubic.iter().zip([2.0, -1.0, 0.0, 0.5]).all(|(a, b)| (a - b).abs() < 1e-12),
            "{cubic:?}"
        );
    }
}
