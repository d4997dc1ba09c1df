//! Watches the cgroups whose CPU quota can hold a recorded process back: its own and their ancestors, in v1 or v2.
//!
//! The kernel adds to a cgroup's throttled time as a throttling ends, once for each CPU. So a reading gives only a
//! window, and the threads' states say who waited in it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use fdr_ring::{Delay, StateQueue, os};

use crate::context::Context;
use crate::namespaces::Namespaces;
use crate::procfs;

/// Processes move and quotas change, so they are looked up again and again: often at first.
const SEARCH_PERIODS: (Duration, Duration) = (Duration::from_millis(10), Duration::from_secs(1));
const IDLE_FOR_EACH_BUSY: u32 = 200;

struct Quota {
    /// No throttling lasts longer.
    period: Duration,
    pids: Vec<u32>,
    /// The throttled time so far, and the tick before it was read.
    last: Option<(Duration, u64)>,
}

pub struct Throttling {
    context: Context,
    namespaces: Namespaces<'static>,
    mounts: String,
    quotas: BTreeMap<PathBuf, Quota>,
    start: Instant,
    next_search: Instant,
}

impl Throttling {
    pub fn new(context: Context) -> Self {
        let mounts = procfs::read("/proc/self/mountinfo").unwrap_or_default();
        Self {
            context,
            namespaces: context.namespaces(),
            mounts: mounts
                .split_inclusive('\n')
                .filter(|it| it.contains(" - cgroup"))
                .collect(),
            quotas: BTreeMap::new(),
            start: Instant::now(),
            next_search: Instant::now(),
        }
    }

    /// Pushes the throttlings that have ended since the last call.
    pub fn poll(&mut self, queue: &StateQueue) {
        if Instant::now() >= self.next_search {
            self.search();
        }
        let Context { ring, clock, .. } = self.context;
        for (folder, quota) in &mut self.quotas {
            let tick = clock.now();
            let total = read(folder, "cpu.stat").and_then(|text| throttled_time(&text));
            let last = std::mem::replace(&mut quota.last, total.map(|total| (total, tick)));
            let Some((total, (before, since))) =
                total.zip(last).filter(|(now, last)| *now > last.0)
            else {
                continue;
            };
            let (ticks, end) = (
                ring.calibration().ticks((total - before).min(quota.period)),
                clock.now(),
            );
            for &pid in &quota.pids {
                let (thread, slack) = ((pid, Delay::THROTTLED), end.saturating_sub(since));
                queue.push_delay(Delay {
                    thread,
                    ticks,
                    slack,
                    end,
                });
            }
        }
    }

    fn search(&mut self) {
        let cpu_time = || Duration::from_nanos(os::nanoseconds(libc::CLOCK_THREAD_CPUTIME_ID));
        let (start, previous) = (cpu_time(), std::mem::take(&mut self.quotas));
        let pids: BTreeSet<u32> = self
            .namespaces
            .threads()
            .iter()
            .map(|(_, (pid, _))| *pid)
            .collect();
        let mut members = BTreeMap::<_, Vec<u32>>::new();
        for pid in pids {
            let cgroups = procfs::read(&format!("/proc/{pid}/cgroup")).unwrap_or_default();
            for folder in folders(&cgroups, &self.mounts) {
                members.entry(folder).or_default().push(pid);
            }
        }
        for (folder, pids) in members {
            if let Some(period) = quota_period(|file| read(&folder, file)) {
                let last = previous.get(&folder).and_then(|it| it.last);
                self.quotas.insert(folder, Quota { period, pids, last });
            }
        }
        let rest = self
            .context
            .load
            .period(cpu_time().saturating_sub(start) * IDLE_FOR_EACH_BUSY);
        let period = (self.start.elapsed() / 4).clamp(SEARCH_PERIODS.0, SEARCH_PERIODS.1);
        self.next_search = Instant::now() + period.max(rest);
    }
}

fn read(folder: &Path, file: &str) -> Option<String> {
    std::fs::read_to_string(folder.join(file)).ok()
}

/// The folders of the cgroup that controls a process's CPU time, and of those ancestors that are mounted.
fn folders(cgroups: &str, mounts: &str) -> Vec<PathBuf> {
    let has_cpu = |list: &str| list.split(',').any(|it| it == "cpu");
    let memberships = || {
        cgroups
            .lines()
            .filter_map(|line| line.split_once(':')?.1.split_once(':'))
    };
    let v1 = memberships().find(|(controllers, _)| has_cpu(controllers));
    let Some((_, path)) =
        v1.or_else(|| memberships().find(|(controllers, _)| controllers.is_empty()))
    else {
        return Vec::new();
    };
    let below_mount = |line: &str| {
        let (mount, filesystem) = line.split_once(" - ")?;
        let (mut mount, mut filesystem) = (mount.split(' ').skip(3), filesystem.split(' '));
        let (root, point) = (mount.next()?, Path::new(mount.next()?));
        let is_it = match filesystem.next()? {
            "cgroup" => v1.is_some() && has_cpu(filesystem.nth(1)?),
            kind => v1.is_none() && kind == "cgroup2",
        };
        let inside = Path::new(path).strip_prefix(root).ok().filter(|_| is_it)?;
        Some(inside.ancestors().map(|it| point.join(it)).collect())
    };
    mounts.lines().find_map(below_mount).unwrap_or_default()
}

/// The period of a cgroup's quota, if it has one.
fn quota_period(read: impl Fn(&str) -> Option<String>) -> Option<Duration> {
    let v1 = || Some(read("cpu.cfs_quota_us")? + &read("cpu.cfs_period_us")?);
    let text = read("cpu.max").or_else(v1)?;
    let mut numbers = text.split_whitespace().map_while(|word| word.parse().ok());
    numbers.nth(1).map(Duration::from_micros)
}

fn throttled_time(stat: &str) -> Option<Duration> {
    stat.lines().find_map(|line| match line.split_once(' ')? {
        ("throttled_time", value) => value.parse().ok().map(Duration::from_nanos),
        ("throttled_usec", value) => value.parse().ok().map(Duration::from_micros),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const MOUNTS: &str = "1 0 0:1 / /v2 rw shared:1 - cgroup2 cgroup2 rw\n\
                          2 0 0:2 / /set rw - cgroup cgroup rw,cpuset\n\
                          3 0 0:3 /pod /v1 rw - cgroup cgroup rw,cpu,cpuacct\n";

    #[test]
    fn a_cgroup_comes_with_its_mounted_ancestors() {
        let v1 = folders("3:cpuset:/x\n2:cpu,cpuacct:/pod/app\n0::/y\n", MOUNTS);
        assert_eq!(v1, ["/v1/app", "/v1"].map(PathBuf::from));
        assert_eq!(
            folders("0::/a/b\n", MOUNTS),
            ["/v2/a/b", "/v2/a", "/v2"].map(PathBuf::from)
        );
    }

    #[test]
    fn both_versions_give_their_quota_and_their_throttled_time() {
        let period = |files: &[(&str, &str)]| {
            quota_period(|name| Some(files.iter().find(|it| it.0 == name)?.1.into()))
        };
        let (tenth, v1_period) = (
            Some(Duration::from_millis(100)),
            ("cpu.cfs_period_us", "100000\n"),
        );
        assert_eq!(period(&[("cpu.max", "5000 100000\n")]), tenth);
        assert_eq!(period(&[("cpu.max", "max 100000\n")]), None);
        assert_eq!(period(&[("cpu.cfs_quota_us", "5000\n"), v1_period]), tenth);
        assert_eq!(period(&[("cpu.cfs_quota_us", "-1\n"), v1_period]), None);
        assert_eq!(
            throttled_time("nr_throttled 2\nthrottled_usec 100000\n"),
            tenth
        );
        assert_eq!(throttled_time("throttled_time 100000000\n"), tenth);
    }
}
