//! The broker's CPU time and memory, from /proc.

use crate::options::Options;
use std::io::Result;

/// Counts the broker's CPU time from when it is made.
pub struct CpuMeter<'a> {
    pids: &'a [u64],
    all_us: f64,
    main_thread_us: f64,
}

impl<'a> CpuMeter<'a> {
    pub fn start(pids: &'a [u64]) -> Self {
        let all_us = pids.iter().map(|pid| cpu_us(&format!("/proc/{pid}/stat"))).sum();
        let main_thread_us = pids.iter().map(|pid| cpu_us(&format!("/proc/{pid}/task/{pid}/stat"))).sum();
        Self { pids, all_us, main_thread_us }
    }

    /// JSON fields: the time for each of `count` things, and the share of it on the main thread.
    pub fn fields(&self, count: u64) -> String {
        let now = Self::start(self.pids);
        let all_us = now.all_us - self.all_us;
        let (each, share) =
            (all_us / count.max(1) as f64, (now.main_thread_us - self.main_thread_us) / all_us.max(1.0));
        format!(r#""cpu_us":{each:.3},"engine_share":{share:.3}"#)
    }
}

fn cpu_us(path: &str) -> f64 {
    let stat = std::fs::read_to_string(path).unwrap_or_default();
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    fields.skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap() * 10_000.0).sum()
}

pub fn resident_kb(options: &Options) -> Result<u64> {
    let of = |pid| {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
        let line = status.lines().find(|line| line.starts_with("VmRSS")).unwrap();
        Ok(line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap())
    };
    options.pids.iter().map(of).sum()
}
