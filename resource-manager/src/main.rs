//! The `resource-manager` command, with the built-in queue policies.

fn main() -> std::process::ExitCode {
    bobbin_resource_manager::main(Vec::new())
}
