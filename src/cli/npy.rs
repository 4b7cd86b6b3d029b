//! NumPy's `.npy` and `.npz` files. npyz reads and writes the headers; the elements are plain bytes.

use anyhow::{Context, Result, bail, ensure};
use npyz::{Endianness, NpyHeader, Order, TypeStr, WriteOptions, WriterBuilder};
use randhlo::{Array, DType, TensorType, hlo::quoted};
use std::{
    fs::File,
    io::{BufWriter, Read, Seek, Write},
    path::Path,
};
use zip::{ZipWriter, write::SimpleFileOptions};

/// NumPy's own limit.
const MAX_HEADER_BYTES: u64 = 10_000;

/// NumPy's code for an element type, without the byte order. NumPy has no bf16; it saves that of
/// ml_dtypes as two opaque bytes.
fn type_code(dtype: DType) -> Option<String> {
    let kind = match dtype {
        DType::Bool => 'b',
        DType::BF16 => 'V',
        DType::F16 | DType::F32 | DType::F64 => 'f',
        _ if dtype.is_signed() => 'i',
        _ if dtype.is_integer() => 'u',
        _ => return None,
    };
    Some(format!("{kind}{}", dtype.bytes()))
}

/// A file whose header has been read.
pub struct NpyReader {
    file: File,
    ty: TensorType,
    is_swapped: bool,
    is_column_major: bool,
}

impl NpyReader {
    pub fn open(path: &Path) -> Result<Self> {
        let mut file = File::open(path)?;
        let header = NpyHeader::from_reader(&header_bytes(&mut file)?[..])
            .context("its header is malformed")?;
        let unsupported =
            || format!("its element type {} is not supported", quoted(header.dtype().descr()));
        let npyz::DType::Plain(element) = header.dtype() else { bail!(unsupported()) };
        let dtype = DType::ALL
            .iter()
            .find(|&&dtype| type_code(dtype).as_deref() == element.to_string().get(1..));
        let shape: Vec<_> = header.shape().iter().map(|&size| size as usize).collect();
        let reader = Self {
            ty: TensorType::new(&shape, *dtype.with_context(unsupported)?).checked()?,
            is_swapped: ![Endianness::of_machine(), Endianness::Irrelevant]
                .contains(&element.endianness()),
            is_column_major: header.order() == Order::Fortran,
            file,
        };
        if let (Ok(metadata), Ok(position)) =
            (reader.file.metadata(), (&reader.file).stream_position())
            && metadata.is_file()
        {
            reader.check_length(metadata.len().saturating_sub(position))?;
        }
        Ok(reader)
    }

    pub fn ty(&self) -> &TensorType {
        &self.ty
    }

    pub fn read(self) -> Result<Array> {
        let mut bytes = vec![];
        (&self.file).take(self.ty.bytes() as u64).read_to_end(&mut bytes)?;
        self.check_length(bytes.len() as u64)?;
        if self.is_swapped {
            bytes.chunks_exact_mut(self.ty.dtype().bytes()).for_each(<[u8]>::reverse);
        }
        if self.is_column_major {
            bytes = to_row_major(&bytes, &self.ty);
        }
        Ok(Array::from_bytes(self.ty, bytes)?)
    }

    fn check_length(&self, found: u64) -> Result<()> {
        let (ty, needed) = (&self.ty, self.ty.bytes() as u64);
        ensure!(
            found >= needed,
            "it is truncated: {ty} takes {needed} bytes, but {found} follow the header"
        );
        Ok(())
    }
}

/// Everything before the elements, within limits that keep npyz's parser quick and off the stack.
fn header_bytes(file: &mut File) -> Result<Vec<u8>> {
    let mut bytes = vec![];
    let mut take = |count: u64, bytes: &mut Vec<u8>| {
        Ok::<_, std::io::Error>(file.take(count).read_to_end(bytes)? as u64 == count)
    };
    let is_whole = take(8, &mut bytes)?;
    ensure!(!bytes.starts_with(b"PK"), "it is an .npz archive; pass its arrays as .npy files");
    ensure!(bytes.starts_with(b"\x93NUMPY"), "it is not a .npy file");
    let truncated = "it is truncated within the header";
    ensure!(is_whole && take(if bytes[6] == 1 { 2 } else { 4 }, &mut bytes)?, truncated);
    let text_start = bytes.len();
    let length = bytes[8..].iter().rev().fold(0, |length, &byte| length << 8 | u64::from(byte));
    ensure!(
        length <= MAX_HEADER_BYTES,
        "its header has {length} bytes; the limit is {MAX_HEADER_BYTES}"
    );
    ensure!(take(length, &mut bytes)?, truncated);
    let brackets = bytes[text_start..].iter().filter(|byte| b"([{".contains(byte)).count();
    ensure!(brackets <= 2, "it is not a plain array of numbers");
    Ok(bytes)
}

fn to_row_major(column_major: &[u8], ty: &TensorType) -> Vec<u8> {
    let width = ty.dtype().bytes();
    let element = |mut index: usize| {
        let mut source = 0;
        for size in ty.shape().iter().rev() {
            source = source * size + index % size;
            index /= size;
        }
        &column_major[source * width..][..width]
    };
    (0..ty.size()).flat_map(element).copied().collect()
}

/// Saves `arrays` by name. bf16 is widened to f32, which is exact and which plain NumPy can read.
pub fn write_npz(file: impl Write, arrays: &[(String, Array)]) -> Result<()> {
    let mut archive = ZipWriter::new_stream(BufWriter::new(file));
    for (name, array) in arrays {
        let shape = array.ty().shape();
        let array = match array.ty().dtype() {
            DType::BF16 => {
                &Array::from_numbers(TensorType::new(shape, DType::F32), array.numbers())?
            }
            _ => array,
        };
        let order = if array.ty().dtype().bytes() == 1 {
            Endianness::Irrelevant
        } else {
            Endianness::of_machine()
        };
        let code = type_code(array.ty().dtype());
        let code = code.with_context(|| format!("saving {} is not supported", array.ty()))?;
        let element: TypeStr = format!("{}{code}", order.to_str()).parse()?;
        let sizes: Vec<_> = shape.iter().map(|&size| size as u64).collect();
        archive.start_file(format!("{name}.npy"), SimpleFileOptions::default().large_file(true))?;
        let header =
            WriteOptions::new_header_only().dtype(npyz::DType::Plain(element)).shape(&sizes);
        header.writer(&mut archive).write_header_only()?;
        archive.write_all(array.bytes())?;
    }
    Ok(archive.finish()?.flush()?)
}
