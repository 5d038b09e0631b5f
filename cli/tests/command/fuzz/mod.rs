//! Damaged files and arguments are refused, or else work.

mod edits;
mod tables;
mod tuning;

use edits::fuzz;

use crate::*;

/// Whether `explain` succeeds. If not, it must say why. A panic's status is 101.
#[track_caller]
fn explains(folder: &Folder, arguments: &str) -> bool {
    let output = folder.command("explain").args(arguments.lines()).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success() || matches!(output.status.code(), Some(1 | 2)) && message.contains("error: "),
        "{message}"
    );
    assert!(!output.stdout.contains(&0x1b) && !output.stderr.contains(&0x1b), "it moves the cursor");
    output.status.success()
}

#[test]
fn arguments() {
    let lines = [
        "ab,bc,cd->ad;a=50;b=5;c=100;d=10;--element;c32;--seed;3",
        "[row k],[k col],[col row]->;row=512;k=512;col=512;--memory-limit;1000000;--objective;peak",
        "...ij,...jk,ii,->...ik;7x2x3;1x3x4;2x2;scalar;--objective;time",
    ];
    let folder = Folder::new();
    fuzz(40, &lines.map(|it| it.replace(';', "\n")), |it| explains(&folder, it));
}

#[test]
fn networks_and_their_plans() {
    let folder = Folder::new();
    let network =
        r#"{"name": "ring", "inputs": [[0,1],[1,2],[2,3],[3,0,4]], "output": [4], "sizes": [400,401,402,403,2]}"#;
    folder.write("network", network);
    folder.output("explain --network network --memory-limit 1MB --save plan");
    fuzz(40, &[network.into(), folder.read("plan")], |text| {
        folder.write("damaged", text);
        let is_plan = text.contains("ssa_path");
        explains(&folder, if is_plan { "--network\nnetwork\n--plan\ndamaged" } else { "--network\ndamaged" })
    });
}
