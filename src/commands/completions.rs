use clap::{Args, Command};
use clap_complete::Shell;

use super::{Exit, print};

#[derive(Args)]
pub struct Arguments {
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn completions(arguments: Arguments, mut command: Command) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut command, "dbassay", &mut script);
    print(&String::from_utf8(script)?)
}
