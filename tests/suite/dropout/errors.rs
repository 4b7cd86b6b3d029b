use crate::support::snapshot_errors;

#[test]
fn bad_input_is_named() {
    let deep = ["1"; 33].join("x");
    snapshot_errors(
        "dropout_errors",
        &format!(
            "Dropuot 4xf32 drop_prob=0.5
             dropout 4xf32 drop_prob=0.5
             Dropout 4xf32 dropprob=0.5
             Dropout 4xf32 p=0.5
             Dropout 4xf32
             Dropout drop_prob=0.5
             Dropout 4xf32 drop_prob=nan
             Dropout 4xf32 drop_prob=-0.1
             Dropout 4xf32 drop_prob=1.5
             Dropout 4xf32 drop_prob=1.5 training=false
             Dropout 4xf32 drop_prob=half
             Dropout 4xi32 drop_prob=0.5
             Dropout 4xf32 2xf32 drop_prob=0.5
             Dropout 4xf32 3xui64 drop_prob=0.5
             Dropout 4294967296x4294967296xf32 drop_prob=0.5
             Dropout {deep}xf32 drop_prob=0.5
             Dropout 4xf32 f32 2xui64 drop_prob=0.5
             Dropout 4xf32 f32 drop_prob=0.5
             Dropout 2xf32 2xui32
             Dropout 4xf32 3xf32
             Dropout 2x4xf32 4xf32 broadcast_dims=1
             Dropout 4xf32 drop_prob=0.5 mask=bits
             Dropout 4xf32 drop_prob=0.5 random_bits=4
             Dropout 4xf32 drop_prob=0.001 random_bits=8
             Dropout 4xf32 drop_prob=0.999999 random_bits=16
             Dropout 2x4xf32 drop_prob=0.5 broadcast_dims=[2]
             Dropout 2x4xf32 drop_prob=0.5 broadcast_dims=[1,-1]
             Dropout 4xf32 drop_prob=0.5 training=maybe
             DropoutBackward 2x4xf32 7xui8 drop_prob=0.5
             DropoutBackward 2x4xf32 2x4xi1 drop_prob=0.5
             DropoutBackward 2x4xf32 8xf32 drop_prob=0.5
             DropoutBackward 2x4xf32 8xui8 drop_prob=0.5 mask=packed
             AlphaDropoutBackward 2x4xf32 8xui8 drop_prob=0.5 mask=none"
        ),
    );
}
