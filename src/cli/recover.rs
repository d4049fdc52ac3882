use crate::failure::Failure;

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_args: Args) -> Result<(), Failure> {
    Err(Failure::usage("this command is not built yet"))
}
