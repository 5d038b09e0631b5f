//! Just enough of PTX to write the kernels: typed values, and a method for each instruction.
//!
//! Control flow is the same for all threads of a block. Where they differ, an instruction has a guard.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::{self, Write};

use crate::Target;

/// The name of every kernel's entry point.
pub const ENTRY: &str = "einfold";

/// One kernel. All its parameters have 64 bits, and its grid and its blocks have one dimension.
#[derive(Clone, Debug)]
pub struct Module {
    /// Its source.
    pub ptx: String,
    /// The blocks of a launch.
    pub blocks: u32,
    /// The threads of a block.
    pub threads: u32,
    /// The dynamic shared memory of a block.
    pub shared_bytes: u32,
}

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
    const ALL: [Self; 6] = [Self::Pred, Self::B16, Self::U32, Self::U64, Self::F32, Self::F64];

    pub(crate) fn size(self) -> usize {
        [0, 2, 4, 8, 4, 8][self as usize]
    }

    fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Integers are declared as plain bits, which may also hold pairs of halves.
    fn declared(self) -> &'static str {
        ["pred", "b16", "b32", "b64", "f32", "f64"][self as usize]
    }

    fn prefix(self) -> &'static str {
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
enum Source {
    Register(usize),
    Constant(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Value {
    pub(crate) ty: Type,
    source: Source,
}

/// The guard of an instruction that every thread runs.
pub(crate) const ALWAYS: Value = Value { ty: Type::Pred, source: Source::Constant(1) };
const NEVER: Value = Value { ty: Type::Pred, source: Source::Constant(0) };

impl Value {
    /// Its bits, if it is a constant other than a float. Only those are folded.
    fn known(self) -> Option<u64> {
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

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Space {
    Global,
    /// Global memory that nothing writes during the launch.
    ReadOnly,
    Shared,
}

#[derive(Clone, Copy)]
pub(crate) struct Address {
    pub(crate) space: Space,
    pub(crate) base: Value,
    pub(crate) bytes: isize,
}

impl Address {
    pub(crate) fn new(space: Space, base: Value) -> Self {
        assert_eq!(base.ty, if space == Space::Shared { Type::U32 } else { Type::U64 });
        Self { space, base, bytes: 0 }
    }

    pub(crate) fn plus(self, bytes: impl TryInto<isize>) -> Self {
        Self { bytes: self.bytes + bytes.try_into().ok().expect("sizes have been checked"), ..self }
    }
}

#[derive(Default)]
struct Text {
    body: String,
    registers: [usize; Type::ALL.len()],
    labels: usize,
    parameters: usize,
    /// What has been computed since the last label or assignment.
    computed: HashMap<(String, Vec<Value>), Value>,
}

pub(crate) struct Builder {
    pub(crate) target: Target,
    text: RefCell<Text>,
}

/// Values in braces, as a vector operand.
pub(crate) fn braced(values: &[Value]) -> String {
    format!("{{{}}}", listed(values))
}

fn listed(values: &[Value]) -> String {
    values.iter().map(Value::to_string).collect::<Vec<_>>().join(", ")
}

impl Builder {
    pub(crate) fn new(target: Target) -> Self {
        Self { target, text: RefCell::default() }
    }

    /// `resident` blocks should fit a multiprocessor at once, which limits the registers. With 0 the assembler decides.
    pub(crate) fn finish(self, blocks: usize, threads: usize, resident: usize, shared_bytes: usize) -> Module {
        let text = self.text.into_inner();
        let (version, target) = match self.target.capability {
            90.. => ("7.8", 90),
            80.. => ("7.0", 80),
            _ => ("6.5", 75),
        };
        let parameters: Vec<_> = (0..text.parameters).map(|index| format!(".param .u64 parameter{index}")).collect();
        let registers: String = Type::ALL
            .map(|ty| format!("    .reg .{} {}<{}>;\n", ty.declared(), ty.prefix(), text.registers[ty as usize] + 1))
            .concat();
        let resident = if resident > 0 { format!(".minnctapersm {resident}\n") } else { String::new() };
        let ptx = format!(
            ".version {version}\n.target sm_{target}\n.address_size 64\n.extern .shared .align 16 .b8 memory[];\n\
             .visible .entry {ENTRY}({})\n.maxntid {threads}, 1, 1\n{resident}\
             {{\n{registers}{}    ret;\n}}\n",
            parameters.join(", "),
            text.body
        );
        let [blocks, threads, shared_bytes] =
            [blocks, threads, shared_bytes].map(|it| u32::try_from(it).expect("sizes have been checked"));
        Module { ptx, blocks, threads, shared_bytes }
    }

    pub(crate) fn emit(&self, guard: Value, instruction: fmt::Arguments<'_>) {
        let body = &mut self.text.borrow_mut().body;
        _ = match guard.typed(Type::Pred) {
            ALWAYS => writeln!(body, "    {instruction};"),
            NEVER => Ok(()),
            _ => writeln!(body, "    @{guard} {instruction};"),
        };
    }

    pub(crate) fn register(&self, ty: Type) -> Value {
        let count = &mut self.text.borrow_mut().registers[ty as usize];
        *count += 1;
        Value { ty, source: Source::Register(*count) }
    }

    /// An instruction that depends on its operands alone, so that asking again costs nothing.
    pub(crate) fn compute(&self, opcode: impl Into<String>, ty: Type, operands: &[Value]) -> Value {
        let key = (opcode.into(), operands.to_vec());
        if let Some(&known) = self.text.borrow().computed.get(&key) {
            return known;
        }
        let result = self.register(ty);
        self.emit(ALWAYS, format_args!("{} {result}, {}", key.0, listed(operands)));
        self.text.borrow_mut().computed.insert(key, result);
        result
    }

    /// A register of its own, which may be assigned to.
    pub(crate) fn variable(&self, value: Value) -> Value {
        let variable = self.register(value.ty);
        self.emit(ALWAYS, format_args!("mov.{} {variable}, {value}", value.ty));
        variable
    }

    pub(crate) fn assign(&self, variable: Value, value: Value) {
        self.emit(ALWAYS, format_args!("mov.{} {variable}, {}", variable.ty, value.typed(variable.ty)));
        self.text.borrow_mut().computed.clear();
    }

    fn special(&self, name: &str) -> Value {
        let value = self.register(Type::U32);
        self.emit(ALWAYS, format_args!("mov.u32 {value}, {name}"));
        value
    }

    pub(crate) fn thread(&self) -> Value {
        self.special("%tid.x")
    }

    pub(crate) fn block(&self) -> Value {
        self.special("%ctaid.x")
    }

    pub(crate) fn shared(&self) -> Address {
        Address::new(Space::Shared, self.special("memory"))
    }

    /// The next parameter. A narrower type is in its low bits.
    pub(crate) fn parameter(&self, ty: Type) -> Value {
        let (value, index) = (self.register(Type::U64), self.text.borrow().parameters);
        self.text.borrow_mut().parameters += 1;
        self.emit(ALWAYS, format_args!("ld.param.u64 {value}, [parameter{index}]"));
        self.reinterpret(if ty.size() == 4 { self.resize(value, Type::U32) } else { value }, ty)
    }

    pub(crate) fn pointer(&self, space: Space) -> Address {
        Address::new(space, self.parameter(Type::U64))
    }

    pub(crate) fn reinterpret(&self, value: Value, ty: Type) -> Value {
        assert_eq!(value.ty.size(), ty.size());
        if value.ty == ty { value } else { self.compute(format!("mov.b{}", 8 * ty.size()), ty, &[value]) }
    }

    /// An unsigned integer in another width.
    pub(crate) fn resize(&self, value: Value, ty: Type) -> Value {
        match value.known() {
            _ if value.ty == ty => value,
            Some(bits) => ty.integer(bits),
            None => self.compute(format!("cvt.u{}.u{}", 8 * ty.size(), 8 * value.ty.size()), ty, &[value]),
        }
    }

    /// A float's rounding is always stated, since the assembler may otherwise fuse two operations.
    fn arithmetic(&self, float: &str, integer: &str, operands: &[Value]) -> Value {
        let ty = operands[0].ty;
        let opcode = if ty.is_float() { format!("{float}.rn.{ty}") } else { format!("{integer}.{ty}") };
        self.compute(opcode, ty, operands)
    }

    pub(crate) fn add(&self, x: Value, y: impl Second) -> Value {
        let y = y.typed(x.ty);
        match (x.known(), y.known()) {
            (Some(0), _) => y,
            (_, Some(0)) => x,
            _ => self.arithmetic("add", "add", &[x, y]),
        }
    }

    pub(crate) fn sub(&self, x: Value, y: impl Second) -> Value {
        let y = y.typed(x.ty);
        if y.known() == Some(0) { x } else { self.arithmetic("sub", "sub", &[x, y]) }
    }

    pub(crate) fn mul(&self, x: Value, y: impl Second) -> Value {
        let y = y.typed(x.ty);
        match (x.known(), y.known()) {
            (Some(0), _) | (_, Some(1)) => x,
            (_, Some(0)) | (Some(1), _) => y,
            _ => self.arithmetic("mul", "mul.lo", &[x, y]),
        }
    }

    /// `x * y + z`, rounded once.
    pub(crate) fn mad(&self, x: Value, y: impl Second, z: impl Second) -> Value {
        let (y, z) = (y.typed(x.ty), z.typed(x.ty));
        if x.known() == Some(0) || y.known().is_some_and(|y| y < 2) || z.known() == Some(0) {
            return self.add(self.mul(x, y), z);
        }
        self.arithmetic("fma", "mad.lo", &[x, y, z])
    }

    /// `sum += x * y`, for a variable that nothing has been computed from since the last label.
    pub(crate) fn accumulate(&self, sum: Value, x: Value, y: Value) {
        let (opcode, ty) = (if sum.ty.is_float() { "fma.rn" } else { "mad.lo" }, sum.ty);
        self.emit(ALWAYS, format_args!("{opcode}.{ty} {sum}, {}, {}, {sum}", x.typed(ty), y.typed(ty)));
    }

    /// An integer of 32 bits must be below 2^31.
    pub(crate) fn div(&self, x: Value, y: impl Second) -> Value {
        let y = y.typed(x.ty);
        match y.known() {
            Some(y) if y.is_power_of_two() => self.shift_right(x, y.ilog2()),
            // The assembler would go through a float's reciprocal.
            Some(y) if x.ty == Type::U32 => {
                let reciprocal = Type::U32.integer((1 << (32 + y.ilog2())) / y + 1);
                self.shift_right(self.compute("mul.hi.u32", Type::U32, &[x, reciprocal]), y.ilog2())
            }
            _ => self.arithmetic("div", "div", &[x, y]),
        }
    }

    pub(crate) fn rem(&self, x: Value, y: usize) -> Value {
        if y.is_power_of_two() { self.and(x, y - 1) } else { self.sub(x, self.mul(self.div(x, y), y)) }
    }

    /// The digits of a number that is below the product of the radices, from the lowest.
    pub(crate) fn digits(&self, mut number: Value, radices: &[usize]) -> Vec<Value> {
        let top = radices.iter().rposition(|&radix| radix > 1);
        let digit = |(place, &radix): (usize, &usize)| {
            if Some(place) == top {
                return number;
            }
            let digit = self.rem(number, radix);
            number = self.div(number, radix);
            digit
        };
        radices.iter().enumerate().map(digit).collect()
    }

    pub(crate) fn neg(&self, x: Value) -> Value {
        self.compute(format!("neg.{}", x.ty), x.ty, &[x])
    }

    pub(crate) fn sqrt(&self, x: Value) -> Value {
        self.compute(format!("sqrt.rn.{}", x.ty), x.ty, &[x])
    }

    pub(crate) fn min(&self, x: Value, y: impl Second) -> Value {
        let y = y.typed(x.ty);
        self.select(self.less(y, x), y, x)
    }

    pub(crate) fn max(&self, x: Value, y: impl Second) -> Value {
        let y = y.typed(x.ty);
        self.select(self.less(x, y), y, x)
    }

    fn bitwise(&self, name: &str, x: Value, y: Value) -> Value {
        let opcode = if x.ty == Type::Pred { format!("{name}.pred") } else { format!("{name}.b{}", 8 * x.ty.size()) };
        self.compute(opcode, x.ty, &[x, y])
    }

    pub(crate) fn and(&self, x: Value, y: impl Second) -> Value {
        match (x, y.typed(x.ty)) {
            (ALWAYS, other) | (other, ALWAYS) => other,
            (zero, _) | (_, zero) if zero.known() == Some(0) => zero,
            (x, y) => self.bitwise("and", x, y),
        }
    }

    pub(crate) fn or(&self, x: Value, y: impl Second) -> Value {
        self.bitwise("or", x, y.typed(x.ty))
    }

    pub(crate) fn xor(&self, x: Value, y: impl Second) -> Value {
        self.bitwise("xor", x, y.typed(x.ty))
    }

    pub(crate) fn shift_left(&self, x: Value, bits: u32) -> Value {
        self.bitwise("shl", x, Type::U32.integer(bits))
    }

    pub(crate) fn shift_right(&self, x: Value, bits: u32) -> Value {
        if bits == 0 { x } else { self.bitwise("shr", x, Type::U32.integer(bits)) }
    }

    pub(crate) fn less(&self, x: Value, y: impl Second) -> Value {
        let y = y.typed(x.ty);
        match x.known().zip(y.known()) {
            Some((x, y)) => Type::Pred.integer(x < y),
            None => self.compute(format!("setp.lt.{}", x.ty), Type::Pred, &[x, y]),
        }
    }

    pub(crate) fn at_least(&self, x: Value, y: impl Second) -> Value {
        self.compute(format!("setp.ge.{}", x.ty), Type::Pred, &[x, y.typed(x.ty)])
    }

    pub(crate) fn equal(&self, x: Value, y: impl Second) -> Value {
        let y = y.typed(x.ty);
        match x.known().zip(y.known()) {
            Some((x, y)) => Type::Pred.integer(x == y),
            None => self.compute(format!("setp.eq.{}", x.ty), Type::Pred, &[x, y]),
        }
    }

    pub(crate) fn select(&self, condition: Value, yes: Value, no: impl Second) -> Value {
        match (condition.typed(Type::Pred), no.typed(yes.ty)) {
            (ALWAYS, _) => yes,
            (NEVER, no) => no,
            (_, no) => self.compute(format!("selp.{}", yes.ty), yes.ty, &[yes, no, condition]),
        }
    }

    /// An address moved by `index` times so many bytes. In global memory that is done in 64 bits.
    pub(crate) fn index(&self, address: Address, index: Value, bytes: impl TryInto<i64>) -> Address {
        let ty = address.base.ty;
        Address { base: self.mad(self.resize(index, ty), ty.integer(bytes), address.base), ..address }
    }

    pub(crate) fn spell(&self, address: Address) -> String {
        match i32::try_from(address.bytes) {
            Ok(bytes) => format!("[{}+{bytes}]", address.base),
            Err(_) => format!("[{}+0]", self.add(address.base, Type::U64.integer(address.bytes))),
        }
    }

    fn split(&self, whole: Value, ty: Type) -> [Value; 2] {
        let halves = [self.register(ty), self.register(ty)];
        self.emit(ALWAYS, format_args!("mov.b{} {}, {whole}", 8 * whole.ty.size(), braced(&halves)));
        halves
    }

    fn join(&self, halves: &[Value], ty: Type) -> Value {
        let whole = self.register(ty);
        self.emit(ALWAYS, format_args!("mov.b{} {whole}, {}", 8 * ty.size(), braced(halves)));
        whole
    }

    /// The end of a load's or store's opcode, and its operand.
    fn vector(values: &[Value]) -> (String, String) {
        match values {
            [one] => (one.ty.to_string(), one.to_string()),
            _ => (format!("v{}.{}", values.len(), values[0].ty), braced(values)),
        }
    }

    /// Loads up to 16 bytes, from an address that is a multiple of their number. Without the guard they are zero.
    pub(crate) fn load(&self, guard: Value, address: Address, ty: Type, count: usize) -> Vec<Value> {
        if ty == Type::B16 && count > 1 {
            let pairs = self.load(guard, address, Type::U32, count / 2);
            return pairs.into_iter().flat_map(|pair| self.split(pair, ty)).collect();
        }
        let fresh = |_| if guard == ALWAYS { self.register(ty) } else { self.variable(ty.number(0.0)) };
        let values: Vec<_> = (0..count).map(fresh).collect();
        let space = ["global", "global.nc", "shared"][address.space as usize];
        let ((suffix, operand), address) = (Self::vector(&values), self.spell(address));
        self.emit(guard, format_args!("ld.{space}.{suffix} {operand}, {address}"));
        values
    }

    pub(crate) fn load_one(&self, guard: Value, address: Address, ty: Type) -> Value {
        self.load(guard, address, ty, 1)[0]
    }

    /// Stores as [`load`](Self::load) loads.
    pub(crate) fn store(&self, guard: Value, address: Address, values: &[Value]) {
        assert!(address.space != Space::ReadOnly);
        if values[0].ty == Type::B16 && values.len() > 1 {
            let pairs: Vec<_> = values.chunks(2).map(|pair| self.join(pair, Type::U32)).collect();
            return self.store(guard, address, &pairs);
        }
        let space = if address.space == Space::Shared { "shared" } else { "global" };
        let ((suffix, operand), address) = (Self::vector(values), self.spell(address));
        self.emit(guard, format_args!("st.{space}.{suffix} {address}, {operand}"));
    }

    /// Starts to copy 4, 8 or 16 bytes to shared memory. Unless they are `present`, it reads nothing and writes zeros.
    pub(crate) fn copy_later(&self, guard: Value, to: Address, from: Address, bytes: usize, present: Value) {
        let (cache, read) = (if bytes == 16 { "cg" } else { "ca" }, self.select(present, Type::U32.integer(bytes), 0));
        let (to, from) = (self.spell(to), self.spell(from));
        self.emit(guard, format_args!("cp.async.{cache}.shared.global {to}, {from}, {bytes}, {read}"));
    }

    /// The value of another lane: `mode` is `idx` for that lane, or `bfly` for the own one with these bits flipped.
    /// The warp has so many `lanes`.
    pub(crate) fn shuffle(&self, mode: &str, value: Value, lane: usize, lanes: usize) -> Value {
        if value.ty.size() == 8 {
            let halves = self.split(value, Type::U32).map(|half| self.shuffle(mode, half, lane, lanes));
            return self.join(&halves, value.ty);
        }
        let (result, members) = (self.register(value.ty), u32::MAX >> (32 - lanes));
        self.emit(ALWAYS, format_args!("shfl.sync.{mode}.b32 {result}, {value}, {lane}, 31, {members:#x}"));
        result
    }

    pub(crate) fn barrier(&self) {
        self.emit(ALWAYS, format_args!("bar.sync 0"));
    }

    fn new_label(&self) -> usize {
        self.text.borrow_mut().labels += 1;
        self.text.borrow().labels
    }

    fn place(&self, label: usize) {
        let mut text = self.text.borrow_mut();
        _ = writeln!(text.body, "label{label}:");
        text.computed.clear();
    }

    /// Runs `body` unless a condition holds, which is the same throughout a warp.
    pub(crate) fn unless(&self, condition: Value, body: impl FnOnce()) {
        let end = self.new_label();
        self.emit(condition, format_args!("bra.uni label{end}"));
        body();
        self.place(end);
    }

    /// Runs `body` for each number from `first` up to `end`, and at least once. Both are the same throughout a warp.
    pub(crate) fn repeat(&self, first: Value, end: Value, body: impl FnOnce(Value)) {
        if first.known().zip(end.known()).is_some_and(|(first, end)| first + 1 == end) {
            body(first);
            return self.text.borrow_mut().computed.clear();
        }
        let (counter, top) = (self.variable(first), self.new_label());
        self.place(top);
        // The bodies are unrolled already, and the assembler's own unrolling spills registers.
        self.emit(ALWAYS, format_args!(".pragma \"nounroll\""));
        body(counter);
        self.assign(counter, self.add(counter, 1));
        self.emit(self.less(counter, end), format_args!("bra.uni label{top}"));
    }
}
