//! Bobbin, installed outside the checkout in each of three ways.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use bobbin_tests::{Process, Sandbox, Status, assert_mentions, binary, cargo, eventually};

use super::machines::{Machines, address};
use super::{CHECKOUT, MANUAL};
use crate::examples::coreutils_count;

const NM: &str = "bobbin-node-manager";
const RM: &str = "bobbin-resource-manager";

/// The paths of the .deb and of the tarball, of the binaries that the other tests run.
static PACKAGES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let mut command = Command::new(format!("{CHECKOUT}/ops/package"));
    command.arg("--binaries").arg(binary("node-manager").parent().unwrap());
    command.args(["--out", env!("CARGO_TARGET_TMPDIR")]).env("DPKG_DEB_COMPRESSOR_TYPE", "none");
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().map(String::from).collect()
});

fn expected_count(sandbox: &Sandbox) -> String {
    coreutils_count(sandbox, "cat", "/usr/share/common-licenses/*")
}

/// The manual's first block of commands that has `words`.
#[track_caller]
fn block(words: &str) -> &'static str {
    let mut blocks = MANUAL.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
    blocks.find(|block| block.contains(words)).expect(words)
}

/// A cluster that is set up by the manual's own commands.
struct Site {
    machines: Machines,
    count: usize,
    package: &'static str,
}

impl Site {
    /// Runs the block of the manual that has `words`, with this site's addresses.
    #[track_caller]
    fn follow(&self, words: &str) -> String {
        let (rm, package, block) = (address(0), self.package, block(words));
        let nodes = Vec::from_iter((0..self.count).map(address)).join(" ");
        self.machines.at_desk(&format!("rm={rm} nodes='{nodes}' package='{package}'\n{block}"))
    }

    /// Installs `package` by the block that has `words`, and counts words on two nodes.
    fn set_up(package: &'static str, words: &str) -> Self {
        let count = std::env::var("MACHINES").map_or(2, |count| count.parse().unwrap());
        let site = Self { machines: Machines::boot(count), count, package };
        let machines = &site.machines;
        site.follow(words);
        machines.on(0, "test ! -e /run/*.pid; test ! -e /etc/systemd/system/*/bobbin*");
        machines.try_on(1, &format!("systemctl start {NM}")).exited_with(1);
        let verdict =
            machines.on(0, &format!("systemd-analyze verify {RM}.service {NM}.service 2>&1"));
        assert!(!verdict.contains("bobbin"), "{verdict}");

        site.follow(&format!("enable --now {RM}"));
        site.follow(&format!("enable --now {NM}"));
        site.await_nodes("running", count);
        let expected = expected_count(&machines.desk);
        assert!(site.follow("word-count").ends_with(&expected));
        assert_eq!(machines.on(0, &format!("stat -c %U /proc/$(</run/{RM}.pid)")), "bobbin\n");
        site.count_words_on_two_nodes();
        site
    }

    fn count_words_on_two_nodes(&self) {
        let job = "app-master --deploy-mode cluster --executors 2 --executor-cores 1 \
                   $(which run-example) word-count /usr/share/common-licenses";
        let outcome = self.machines.try_on(0, job);
        assert_eq!(outcome.success(), expected_count(&self.machines.desk));
        let executors = self.status(&outcome.app()).containers;
        assert_eq!(BTreeSet::from_iter(executors.iter().map(|it| &it.node)).len(), 2);
    }

    fn await_nodes(&self, state: &str, count: usize) {
        eventually(|| {
            let nodes = self.machines.on(0, "resource-manager nodes");
            if nodes.matches(state).count() == count { Ok(()) } else { Err(nodes) }
        });
    }

    fn status(&self, app: &str) -> Status {
        serde_json::from_str(&self.machines.on(0, &format!("app-master status {app} --json")))
            .unwrap()
    }

    /// Starts a container on the second machine that lasts until the desk has the file `gate`.
    /// Gives its application and its pid.
    fn hold(&self, gate: &str) -> (String, i32) {
        let gate = self.machines.desk.path(gate).display().to_string();
        let run = "app-master run --detach --require node=machine-1 --cores 0.1";
        let wait = format!("until [ -e {gate} ]; do sleep 0.1; done; echo held by $$");
        let app = self.machines.try_on(0, &format!("{run} -- sh -c '{wait}'")).app();
        let pid = eventually(|| {
            let status = self.status(&app);
            status.containers.first().and_then(|it| it.pid).ok_or(format!("{status:?}"))
        });
        (app, pid)
    }

    /// Installs the package again by the block that has `words`, under a running container.
    fn check_upgrade(&self, words: &str) {
        let (machines, (app, pid)) = (&self.machines, self.hold("upgraded"));
        let daemons =
            || [(0, RM), (1, NM)].map(|(at, it)| machines.on(at, &format!("cat /run/{it}.pid")));
        let before = daemons();
        self.follow(words);
        assert!(daemons().iter().zip(&before).all(|(new, old)| new != old));
        let shim = machines.on(1, &format!("readlink /proc/$(cut -d' ' -f4 /proc/{pid}/stat)/exe"));
        assert_mentions(&shim, &["node-manager", "(deleted)"]);

        // A node manager whose own file has been replaced starts containers too.
        machines
            .on(1, "cd $(dirname $(which node-manager)); cp node-manager new; mv new node-manager");
        self.await_nodes("running", self.count);
        self.count_words_on_two_nodes();
        machines.on(1, &format!("systemctl restart {NM}"));
        machines.desk.write("upgraded", "");
        let said = machines.on(0, &format!("app-master wait {app}; app-master logs {app}"));
        assert_mentions(&said, &[&format!("held by {pid}\n")]);
        assert_eq!(self.status(&app).containers.len(), 1);
    }

    fn check_completions(&self) {
        let complete = |script| self.machines.on(0, script);
        let bash = ". /usr/share/bash-completion/bash_completion
            try() {
                COMP_WORDS=(\"$@\") COMP_CWORD=$(($# - 1))
                _completion_loader $1 || true
                $(complete -p $1 | grep -o '_[a-z_-]*') $1 \"${@: -1}\" \"${@: -2:1}\"
                echo $COMPREPLY
            }
            set +e; try resource-manager drain --ti; try node-manager --rac; try app-master logs --f";
        assert_eq!(complete(bash), "--timeout\n--rack\n--follow\n");
        let zsh = "zsh -c 'autoload compinit; compinit -uD; autoload +X $_comps[app-master]
                           functions $_comps[app-master]'";
        assert_mentions(&complete(zsh), &["--deploy-mode"]);
        let fish = "fish -c 'complete -C \"resource-manager undr\"'";
        assert!(complete(fish).starts_with("undrain\t"));
    }
}

#[test]
#[ignore = "needs root, and Debian's tools for packages, systemd and three shells"]
fn the_deb_installs_runs_the_main_job_upgrades_under_containers_and_keeps_state_when_removed() {
    let site = Site::set_up(&PACKAGES[0], "dpkg --install");
    let machines = &site.machines;
    site.check_upgrade("dpkg --install");
    site.check_completions();
    let token = machines.on(0, "cat /var/lib/bobbin/resource-manager/read-only.token");
    let get = format!("curl -fsS --noproxy '*' --oauth2-bearer {}", token.trim());
    let targets = machines.on(1, &format!("{get} http://{}:8088/sd", address(0)));
    assert_mentions(&targets, &[&format!("{}:8042", address(1))]);
    machines.on(0, &format!("{get} http://{}:8042/metrics", address(1)));
    machines.on(0, "cd /usr/share/bobbin; ls prometheus/prometheus.yml grafana/dashboards/*.json");

    machines.on(0, &format!("echo '[queues.night]' >>/etc/bobbin/*.toml; systemctl reload {RM}"));
    assert_mentions(&machines.on(0, "resource-manager queues"), &["night"]);
    machines.on(0, &format!("echo '[queues.default]' >>/etc/bobbin/*.toml; systemctl reload {RM}"));

    machines.on(0, "resource-manager issue ann /run/ann.profile");
    for machine in 0..site.count {
        machines.on(machine, "useradd ann");
    }
    let as_ann = "app-master run --profile /run/ann.profile --cores 0.1 -- id -un";
    assert_mentions(&machines.on(0, as_ann), &["ann\n"]);

    let (app, pid) = site.hold("never");
    machines.on(1, &format!("systemctl disable --now {NM}; test ! -e /proc/{pid}"));
    site.await_nodes("lost", 1);
    machines.on(0, &format!("app-master kill {app}"));

    machines.on(0, "dpkg --remove bobbin; test ! -e /usr/bin/app-master; test ! -e /run/*.pid");
    machines.on(0, &format!("dpkg --install bobbin.deb; systemctl start {RM}"));
    assert_eq!(site.status(&app).state, "killed");
    assert_mentions(&machines.on(0, "resource-manager queues"), &["night"]);
    machines.on(0, "dpkg --purge bobbin; test ! -e /etc/bobbin/resource-manager.toml");
    machines.on(0, "test -e /var/lib/bobbin/resource-manager/authority.toml");
}

#[test]
#[ignore = "needs root, and Debian's tools for packages, systemd and three shells"]
fn the_tarball_installs_runs_the_main_job_upgrades_under_containers_and_restores_a_backup() {
    let site = Site::set_up(&PACKAGES[1], "tar -xz");
    site.check_upgrade("tar -xz");
    site.check_completions();

    let machines = &site.machines;
    machines.on(0, block("resource-manager backup"));
    machines.on(0, &format!("systemctl stop {RM}; rm -r /var/lib/bobbin/resource-manager"));
    machines.on(0, block("resource-manager restore"));
    site.await_nodes("running", site.count);
    site.count_words_on_two_nodes();
}

/// It installs the latest commit, and not what has been edited since.
#[test]
#[ignore = "builds everything again, which takes minutes"]
fn cargo_install_from_git_gives_binaries_that_run_the_main_job() {
    let sandbox = Sandbox::default();
    let (_, rest) = block("cargo install").split_once("--locked --git URL ").unwrap();
    let url = format!("file://{}", Path::new(CHECKOUT).canonicalize().unwrap().display());
    let mut command = cargo();
    command.current_dir(sandbox.path("")).args(["install", "--locked", "--git", &url]);
    command.args(rest.split_whitespace().filter(|it| *it != "\\"));
    command.args(["--root=installed", "--debug", "--config=profile.dev.debug=false"]);
    // Other features below it have it built again, and this one job would not repay optimizing it.
    command.arg("--config=profile.dev.package.quinn-proto.opt-level=0");
    // Dependencies that are already built are reused, but none of Bobbin's own crates: cargo would
    // take those of any commit for this one's.
    let target = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (built, seed) = (binary("node-manager").parent().unwrap(), target.path().join("debug"));
    sandbox.shell(&format!(
        "cd '{}'; mkdir '{seed}'; cp -a build .fingerprint '{seed}'
         find deps -name 'lib*' ! -name '*bobbin*' ! -name '*.d' ! -name '*.o' \\
             -exec cp --link --parents --target-directory '{seed}' {{}} +",
        built.display(),
        seed = seed.display()
    ));
    command.arg("--target-dir").arg(target.path());
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    // This starts the RM and the NMs that lie beside it.
    let mut job = sandbox.command(sandbox.path("installed/bin/app-master"));
    job.args(["--local-cluster=2", "--deploy-mode=cluster", "installed/bin/run-example"]);
    job.args(["word-count", "/usr/share/common-licenses"]);
    assert_eq!(Process::spawn(job).finish().success(), expected_count(&sandbox));
}
