//! `einfold report`

use std::io::Write;
use std::path::PathBuf;

use clap::{Arg, ArgMatches, Command, value_parser};
use einfold::tune::Run;

use crate::{Result, flag, option};

pub(crate) fn command() -> Command {
    let positive = |text: &str| {
        text.parse().ok().filter(|it: &f64| it.is_finite() && *it > 0.0).ok_or("it must be a positive number")
    };
    Command::new("report").about("Show what the trials in a tuning log found").args([
        Arg::new("log").value_name("LOG").required(true).value_parser(value_parser!(PathBuf)).help("A `Tuner`'s log"),
        flag("html", "Write one self-contained page, with plots"),
        flag("csv", "Write a row for each trial").conflicts_with("html"),
        option("gamma", "POWER", "Shade the tables by the probability to this power [default: 0.5]")
            .value_parser(positive),
    ])
}

pub(crate) fn run(arguments: &ArgMatches, out: &mut dyn Write) -> Result<()> {
    let run = Run::from_log(arguments.get_one::<PathBuf>("log").expect("clap requires it"))?;
    let report = arguments.get_one("gamma").into_iter().fold(run.report(), |report, &gamma| report.gamma(gamma));
    match () {
        () if arguments.get_flag("html") => write!(out, "{}", report.html())?,
        () if arguments.get_flag("csv") => {
            // The CSV writer's errors hide a closed pipe.
            let mut bytes = Vec::new();
            report.write_csv(&mut bytes)?;
            out.write_all(&bytes)?;
        }
        () => writeln!(out, "{report}")?,
    }
    Ok(())
}
