//! What compiles, and the message for each mistake that does not.

#[test]
fn macro_interface() {
    let cases = trybuild::TestCases::new();
    cases.pass("tests/ui/pass/*.rs");
    cases.compile_fail("tests/ui/fail/*.rs");
}
