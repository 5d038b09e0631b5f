//! The operands of instructions: registers and constants, with their types.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Type {
    Pred,
    B16,
    U32,
    U64,
    F32,
    F64,
}

impl Type {
    pub(super) const ALL: [Self; 6] = [Self::Pred, Self::B16, Self::U32, Self::U64, Self::F32, Self::F64];

    pub(crate) fn size(self) -> usize {
        [0, 2, 4, 8, 4, 8][self as usize]
    }

    pub(super) fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Integers are declared as plain bits, which may also hold pairs of halves.
    pub(super) fn declared(self) -> &'static str {
        ["pred", "b16", "b32", "b64", "f32", "f64"][self as usize]
    }

    pub(super) fn prefix(self) -> &'static str {
        ["%p", "%h", "%r", "%rd", "%f", "%fd"][self as usize]
    }

    /// The narrowest integer that counts to so many, with a bit to spare for comparisons.
    pub(crate) fn counting(count: usize) -> Self {
        if i32::try_from(count).is_ok() { Self::U32 } else { Self::U64 }
    }

    pub(crate) fn integer(self, value: impl TryInto<i64>) -> Value {
        assert!(!self.is_float(), "{self} is no integer");
        let bits = value.try_into().ok().expect("sizes have been checked").cast_unsigned();
        Value { ty: self, source: Source::Constant(if self == Self::U64 { bits } else { bits & 0xffff_ffff }) }
    }

    /// The nearest number of this type.
    pub(crate) fn number(self, value: f64) -> Value {
        match self {
            Self::F32 => Value { ty: self, source: Source::Constant((value as f32).to_bits().into()) },
            Self::F64 => Value { ty: self, source: Source::Constant(value.to_bits()) },
            _ => self.integer(value as i64),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["pred", "b16", "u32", "u64", "f32", "f64"][*self as usize])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Source {
    Register(usize),
    Constant(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Value {
    pub(crate) ty: Type,
    pub(super) source: Source,
}

/// The guard of an instruction that every thread runs.
pub(crate) const ALWAYS: Value = Value { ty: Type::Pred, source: Source::Constant(1) };
pub(super) const NEVER: Value = Value { ty: Type::Pred, source: Source::Constant(0) };

impl Value {
    /// Its bits, if it is a constant other than a float. Only those are folded.
    pub(super) fn known(self) -> Option<u64> {
        match self.source {
            Source::Constant(bits) if !self.ty.is_float() => Some(bits),
            _ => None,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.source, self.ty) {
            (Source::Register(number), ty) => write!(f, "{}{number}", ty.prefix()),
            (Source::Constant(bits), Type::F32) => write!(f, "0f{bits:08X}"),
            (Source::Constant(bits), Type::F64) => write!(f, "0d{bits:016X}"),
            (Source::Constant(bits), _) => write!(f, "{bits:#x}"),
        }
    }
}

/// The second operand of an operation: a value, or a constant that takes the first one's type.
pub(crate) trait Second: Copy {
    fn typed(self, ty: Type) -> Value;
}

impl Second for Value {
    fn typed(self, ty: Type) -> Value {
        assert_eq!(self.ty, ty, "the operands of an instruction have one type");
        self
    }
}

impl Second for usize {
    fn typed(self, ty: Type) -> Value {
        ty.integer(self)
    }
}

impl Second for f64 {
    fn typed(self, ty: Type) -> Value {
        ty.number(self)
    }
}

/// Values in braces, as a vector operand.
pub(crate) fn braced(values: &[Value]) -> String {
    format!("{{{}}}", listed(values))
}

pub(super) fn listed(values: &[Value]) -> String {
    values.iter().map(Value::to_string).collect::<Vec<_>>().join(", ")
}
