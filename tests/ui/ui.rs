//! What compiles, and the message for each mistake that does not.

#[test]
fn macro_interface() {
    let cases = trybuild::TestCases::new();
    cases.pass("pass/*.rs");
    cases.compile_fail("fail/*.rs");
}
