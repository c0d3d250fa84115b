//! Which `key=value` folders give fields.

use bobbin_tests::{Mode, Process, Sandbox};

#[test]
fn only_the_folders_in_the_path_as_given_and_below_it_count() {
    let sandbox = Sandbox::default();
    sandbox.write("city=Oslo/bare/a.csv", "number\n1\n");
    sandbox.write("city=Oslo/keyed/city=Lima/a.csv", "number\n1\n");
    let read = |path| {
        let mut command =
            sandbox.scenario(["store", "city-names", path]).mode(Mode::Local).command();
        command.current_dir(sandbox.path("city=Oslo"));
        Process::spawn(command).finish()
    };
    for path in ["bare", "./b*/a.csv"] {
        read(path).failed_saying(&["no column for `city`"]);
    }
    assert_eq!(read("keyed").success(), "Lima\n");
    let whole = sandbox.path("city=Oslo/bare");
    for path in ["../city=Oslo/bare", whole.to_str().unwrap()] {
        assert_eq!(read(path).success(), "Oslo\n");
    }
}
