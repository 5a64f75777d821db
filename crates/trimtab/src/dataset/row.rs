//! Records as tab-separated text.

use std::cmp::Reverse;
use std::io::Write;

use bstr::{BStr, BString};

/// A record that can be written as fields. It is implemented for numbers, text, bytes, `Option`
/// (`None` is an empty field), and tuples and vectors of them.
pub trait Row {
    /// Appends each field with a tab after it, and returns how many there were.
    fn write_fields(&self, out: &mut Vec<u8>) -> usize;
}

macro_rules! single_fields {
    ($($type:ty),*: |$value:ident, $out:ident| $write:expr) => {$(
        impl Row for $type {
            #[inline]
            fn write_fields(&self, $out: &mut Vec<u8>) -> usize {
                let $value = self;
                $write;
                $out.push(b'\t');
                1
            }
        }
    )*};
}

single_fields!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize:
    |value, out| out.extend_from_slice(itoa::Buffer::new().format(*value).as_bytes()));
single_fields!(f32, f64, bool, char:
    |value, out| write!(out, "{value}").expect("writing to a vector cannot fail"));
single_fields!(str, String, BStr, BString: |value, out| out.extend_from_slice(value.as_ref()));

impl<T: Row + ?Sized> Row for &T {
    fn write_fields(&self, out: &mut Vec<u8>) -> usize {
        T::write_fields(self, out)
    }
}

impl<T: Row> Row for Reverse<T> {
    fn write_fields(&self, out: &mut Vec<u8>) -> usize {
        self.0.write_fields(out)
    }
}

impl<T: Row> Row for Option<T> {
    fn write_fields(&self, out: &mut Vec<u8>) -> usize {
        match self {
            Some(value) => value.write_fields(out),
            None => "".write_fields(out),
        }
    }
}

impl<T: Row> Row for Vec<T> {
    fn write_fields(&self, out: &mut Vec<u8>) -> usize {
        self.iter().map(|member| member.write_fields(out)).sum()
    }
}

macro_rules! tuple_rows {
    ($(($($member:ident $index:tt),*))*) => {$(
        impl<$($member: Row),*> Row for ($($member,)*) {
            #[inline]
            fn write_fields(&self, out: &mut Vec<u8>) -> usize {
                0 $(+ self.$index.write_fields(out))*
            }
        }
    )*};
}

tuple_rows! {
    (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5) (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}
