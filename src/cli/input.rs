//! An INPUT of `run`. Its type is known before its values are read, so that a run too large for
//! memory is refused before it takes any.

use super::npy::NpyReader;
use anyhow::{Context, Result, bail};
use randhlo::{Array, TensorType, hlo::quoted};
use std::path::Path;

pub enum Input {
    File { path: String, reader: NpyReader },
    Literal { text: String, ty: TensorType },
    Ready(Array),
}

impl Input {
    pub fn open(text: &str) -> Result<Self> {
        let is_file = Path::new(text).exists() || text.ends_with(".npy");
        match text.split_once('=') {
            _ if is_file => {
                let reader = NpyReader::open(Path::new(text)).with_context(|| cannot_read(text))?;
                Ok(Self::File { path: text.to_owned(), reader })
            }
            Some((ty, _)) => {
                let ty: TensorType = ty.parse()?;
                ty.static_shape()?;
                Ok(Self::Literal { text: text.to_owned(), ty })
            }
            None => bail!("{} is neither a file nor a literal like 4x8xf32=1", quoted(text)),
        }
    }

    pub fn ty(&self) -> &TensorType {
        match self {
            Self::File { reader, .. } => reader.ty(),
            Self::Literal { ty, .. } => ty,
            Self::Ready(array) => array.ty(),
        }
    }

    /// The values, if they could be sizes.
    pub fn sizes(&mut self) -> Result<Option<Array>> {
        let ty = self.ty();
        if !ty.dtype().is_integer() || ty.rank() > 1 || ty.size() > TensorType::MAX_RANK {
            return Ok(None);
        }
        let array = std::mem::replace(self, Self::Ready(Array::key(0))).read()?;
        *self = Self::Ready(array.clone());
        Ok(Some(array))
    }

    pub fn read(self) -> Result<Array> {
        match self {
            Self::File { path, reader } => reader.read().with_context(|| cannot_read(&path)),
            Self::Literal { text, .. } => Ok(text.parse()?),
            Self::Ready(array) => Ok(array),
        }
    }
}

fn cannot_read(path: &str) -> String {
    format!("cannot read {path}")
}
