//! NumPy's `.npy` and `.npz` files. npyz reads and writes the headers; the elements are plain bytes.

use anyhow::{Context, Result, ensure};
use npyz::{Endianness, NpyHeader, Order, TypeStr, WriteOptions, WriterBuilder};
use randhlo::{Array, DType, Error, TensorType, hlo::quoted};
use std::{
    fs::File,
    io::{BufWriter, Read, Seek, Write},
    path::Path,
};
use zip::{CompressionMethod::Stored, ZipArchive, ZipWriter, write::SimpleFileOptions};

/// NumPy's own limit.
const MAX_HEADER_BYTES: u64 = 10_000;

/// NumPy's code for an element type, without the byte order. NumPy has no bf16; it saves that of
/// ml_dtypes as two opaque bytes.
fn type_code(dtype: DType) -> Option<String> {
    let kind = match dtype {
        DType::Bool => 'b',
        DType::BF16 => 'V',
        DType::F16 | DType::F32 | DType::F64 => 'f',
        DType::C64 | DType::C128 => 'c',
        _ if dtype.is_signed() => 'i',
        _ if dtype.is_integer() => 'u',
        _ => return None,
    };
    Some(format!("{kind}{}", dtype.bytes()))
}

/// Makes a header of f8E5M2 one of bytes, and tells whether it did. ml_dtypes saves that type as
/// `<f1`, which npyz does not parse.
fn rename_float8(header: &mut [u8]) -> bool {
    let found = header.windows(5).position(|code| matches!(code, [b'\'', _, b'f', b'1', b'\'']));
    found.map(|at| header[at + 2] = b'u').is_some()
}

fn element_type(header: &NpyHeader) -> Result<(DType, Endianness), Error> {
    let unsupported = |why: &str| {
        let name = quoted(header.dtype().descr());
        Error::unsupported(format!("its element type {name} is not supported{why}"))
    };
    let npyz::DType::Plain(element) = header.dtype() else { return Err(unsupported("")) };
    let code = &element.to_string()[1..];
    match DType::MOVABLE.iter().find(|&&dtype| type_code(dtype).as_deref() == Some(code)) {
        Some(&dtype) => Ok((dtype, element.endianness())),
        None if code == "V1" => Err(unsupported(
            ": ml_dtypes saves most float8 types and all narrower ones so, and the file does not \
             say which it holds; save its `.view(np.uint8)`",
        )),
        None => Err(unsupported("")),
    }
}

/// A file whose header has been read.
pub struct NpyReader<R = File> {
    file: R,
    ty: TensorType,
    is_swapped: bool,
    is_column_major: bool,
}

impl NpyReader {
    pub fn open(path: &Path) -> Result<Self> {
        let reader = Self::new(File::open(path)?)?;
        if let (Ok(metadata), Ok(position)) =
            (reader.file.metadata(), (&reader.file).stream_position())
            && metadata.is_file()
        {
            reader.check_length(metadata.len().saturating_sub(position))?;
        }
        Ok(reader)
    }
}

impl<R: Read> NpyReader<R> {
    fn new(mut file: R) -> Result<Self> {
        let mut bytes = header_bytes(&mut file)?;
        let is_float8 = rename_float8(&mut bytes);
        let header = NpyHeader::from_reader(&bytes[..]).context("its header is malformed")?;
        let (dtype, endianness) = element_type(&header)?;
        let shape: Vec<_> = header.shape().iter().map(|&size| size as usize).collect();
        let ty = TensorType::new(&shape, if is_float8 { DType::F8E5M2 } else { dtype });
        ty.check_limits()?;
        Ok(Self {
            ty,
            is_swapped: ![Endianness::of_machine(), Endianness::Irrelevant].contains(&endianness),
            is_column_major: header.order() == Order::Fortran,
            file,
        })
    }

    pub fn ty(&self) -> &TensorType {
        &self.ty
    }

    pub fn read(mut self) -> Result<Array> {
        let mut bytes = vec![];
        (&mut self.file).take(self.ty.bytes() as u64).read_to_end(&mut bytes)?;
        self.check_length(bytes.len() as u64)?;
        if self.is_swapped {
            let scalar = self.ty.dtype().complex_part().unwrap_or(self.ty.dtype());
            bytes.chunks_exact_mut(scalar.bytes()).for_each(<[u8]>::reverse);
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
fn header_bytes(file: &mut impl Read) -> Result<Vec<u8>> {
    let mut bytes = vec![];
    let mut take = |count: u64, bytes: &mut Vec<u8>| {
        Ok::<_, std::io::Error>(file.by_ref().take(count).read_to_end(bytes)? as u64 == count)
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
        for size in ty.shape().iter().rev().filter_map(|size| size.known()) {
            source = source * size + index % size;
            index /= size;
        }
        &column_major[source * width..][..width]
    };
    (0..ty.size()).flat_map(element).copied().collect()
}

/// The arrays of an archive whose names are `0`, `1` and so on, if each passes `check` of its place
/// and its type.
pub fn read_numbered(
    path: &Path,
    check: impl Fn(usize, &TensorType) -> Result<()>,
) -> Result<Vec<Array>> {
    let mut archive = ZipArchive::new(File::open(path)?).context("it is not an .npz archive")?;
    (0..archive.len())
        .map(|place| {
            let entry = archive.by_name(&format!("{place}.npy")).ok();
            let entry = entry.context("its arrays must be named 0, 1 and so on")?;
            let reader = NpyReader::new(entry).with_context(|| format!("array {place}"))?;
            check(place, reader.ty())?;
            reader.read().with_context(|| format!("array {place}"))
        })
        .collect()
}

/// The inverse of [`read_numbered`].
pub fn write_numbered(path: &Path, arrays: &[Array]) -> Result<()> {
    let names = (0..).map(|place: usize| place.to_string());
    write_npz(File::create(path)?, &Vec::from_iter(names.zip(arrays.iter().cloned())))
}

/// bf16 and float8 as f32, which is exact and which plain NumPy can read.
pub fn widened(array: Array) -> Result<Array> {
    let dtype = array.ty().dtype();
    if dtype != DType::BF16 && !dtype.is_float8() {
        return Ok(array);
    }
    Ok(Array::from_numbers(TensorType::new(array.shape(), DType::F32), array.numbers())?)
}

/// Saves `arrays` by name.
pub fn write_npz(file: impl Write, arrays: &[(String, Array)]) -> Result<()> {
    let mut archive = ZipWriter::new_stream(BufWriter::new(file));
    for (name, array) in arrays {
        let shape = array.shape();
        let is_byte = array.ty().dtype().bytes() == 1 || array.ty().dtype() == DType::BF16;
        let order = if is_byte { Endianness::Irrelevant } else { Endianness::of_machine() };
        let code = type_code(array.ty().dtype());
        let code = code.with_context(|| format!("saving {} is not supported", array.ty()))?;
        let element: TypeStr = format!("{}{code}", order.to_str()).parse()?;
        let sizes: Vec<_> = shape.iter().map(|&size| size as u64).collect();
        archive.start_file(
            format!("{name}.npy"),
            SimpleFileOptions::default().compression_method(Stored).large_file(true),
        )?;
        let header =
            WriteOptions::new_header_only().dtype(npyz::DType::Plain(element)).shape(&sizes);
        header.writer(&mut archive).write_header_only()?;
        archive.write_all(array.bytes())?;
    }
    Ok(archive.finish()?.flush()?)
}
