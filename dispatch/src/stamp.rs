//! What measurements were made on, and with.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

/// The fields that name versions. All others describe hardware.
const VERSIONS: [&str; 2] = ["kernels", "timing"];

/// The version of the tuner's way of timing.
const TIMING: u32 = 1;

/// Which stamps of a table a caller will dispatch by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Accept {
    /// Only its own.
    #[default]
    Same,
    /// That of the nearest hardware, with the same versions.
    OtherHardware,
    /// The nearest, even with other versions.
    Any,
}

/// Named fields that say where measurements hold. `kernels` and `timing` are versions, and the rest is hardware.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stamp(BTreeMap<String, String>);

impl Stamp {
    /// The versions alone: `kernels`, which you change when their speed changes, and `timing`, the tuner's method.
    /// Add a device's fields by [`with`](Self::with).
    pub fn new(kernels: impl Display) -> Self {
        Self::default().with("kernels", kernels).with("timing", TIMING)
    }

    /// The versions, and this processor: `arch`, `isa` (`avx512`, `avx2`, `neon` or `portable`) and, on x86-64, `cpu`.
    pub fn host(kernels: impl Display) -> Self {
        let stamp = Self::new(kernels).with("arch", std::env::consts::ARCH).with("isa", instruction_set());
        #[cfg(target_arch = "x86_64")]
        let stamp = stamp.with("cpu", processor());
        stamp
    }

    /// Sets a field.
    #[must_use]
    pub fn with(mut self, field: &str, value: impl Display) -> Self {
        self.0.insert(field.into(), value.to_string());
        self
    }

    /// A field's value.
    pub fn get(&self, field: &str) -> Option<&str> {
        self.0.get(field).map(String::as_str)
    }

    /// The fields and their values, in alphabetical order.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(field, value)| (&**field, &**value))
    }

    pub(crate) fn has(&self, required: &Self) -> bool {
        required.fields().all(|(field, value)| self.get(field) == Some(value))
    }

    fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a str> {
        let fields = self.0.keys().chain(other.0.keys().filter(|&it| !self.0.contains_key(it)));
        fields.map(String::as_str).filter(|field| self.get(field) != other.get(field))
    }

    /// The first field whose difference is not accepted.
    pub(crate) fn objection<'a>(&'a self, other: &'a Self, accept: Accept) -> Option<&'a str> {
        self.differences(other).find(|field| match accept {
            Accept::Same => true,
            Accept::OtherHardware => VERSIONS.contains(field),
            Accept::Any => false,
        })
    }

    /// Orders stamps by nearness: the instruction set, the architecture, the width of the vectors, the versions, and
    /// then the other fields, of which numbers are near by their ratio.
    pub(crate) fn distance(&self, other: &Self) -> impl Ord + use<> {
        let differs = |field| self.get(field) != other.get(field);
        let width =
            |it: &Self| ["avx2", "avx512"].iter().position(|&isa| it.get("isa") == Some(isa)).map_or(0, |it| it + 1);
        let apart = |field| match [self, other].map(|it| it.get(field)?.parse::<f64>().ok().filter(|&it| it > 0.0)) {
            [Some(a), Some(b)] => 1.0 - a.min(b) / a.max(b),
            _ => 1.0,
        };
        let rest = (1e6 * self.differences(other).map(apart).sum::<f64>()).ceil() as u64;
        (differs("isa"), differs("arch"), width(self).abs_diff(width(other)), VERSIONS.map(differs), rest)
    }
}

impl Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields: Vec<_> = self.fields().map(|(field, value)| format!("{field} = {value}")).collect();
        if fields.is_empty() { f.write_str("any hardware") } else { f.write_str(&fields.join(", ")) }
    }
}

fn instruction_set() -> &'static str {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512f") {
        return "avx512";
    } else if is_x86_feature_detected!("avx2") {
        return "avx2";
    }
    if cfg!(target_arch = "aarch64") { "neon" } else { "portable" }
}

/// The brand, with the family and model: a virtual machine may give several generations one brand.
#[cfg(target_arch = "x86_64")]
fn processor() -> String {
    use std::arch::x86_64::__cpuid;

    let words = (0x8000_0002..=0x8000_0004).map(__cpuid).flat_map(|it| [it.eax, it.ebx, it.ecx, it.edx]);
    let brand: Vec<_> = words.flat_map(u32::to_le_bytes).collect();
    let brand = String::from_utf8_lossy(&brand).replace(['\0', '#', '|'], " ");
    let signature = __cpuid(1).eax;
    let family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
    let model = signature >> 4 & 0xf | signature >> 12 & 0xf0;
    format!("{} (family {family}, model {model})", brand.trim()).trim().into()
}
