//! Passes that are made up, with sensors that count, wrap, stall and vanish.

use fastrand::Rng;
use wmk_plugin_api::{Device, SensorQuantity as Quantity};

use super::*;
use crate::compare;
use crate::report::{EnergyVerdict, Latency, LatencyInterval, Pace, Profile, Report, Setting, Sweep};

const WINDOW_S: f64 = 0.25;
const RUNS_A_SECOND: f64 = 100.0;

fn channel(quantity: Quantity, device: Option<DeviceKind>) -> Channel {
    let scope = if device.is_some() { EnergyScope::Device } else { EnergyScope::Package };
    Channel { name: "chip".to_owned(), quantity, scope, device, interval_s: 0.1, ..Channel::default() }
}

/// A tally for each window, from a reading every tenth of a second.
fn sample(channel: &Channel, seconds: f64, mut read: impl FnMut(f64) -> Option<f64>) -> Vec<Tally> {
    let mut meter = Meter::new(channel);
    let mut windows = vec![Tally::default(); (seconds / WINDOW_S) as usize];
    for time in (0..(seconds * 10.0) as u32).map(|tick| f64::from(tick) / 10.0) {
        windows[(time / WINDOW_S) as usize].add(&meter.read(time, read(time)));
    }
    windows
}

fn pass(seconds: f64, mut latency_ns: impl FnMut(f64) -> f64) -> Recording {
    let window = |start: f64| Window {
        start_ns: Nanos((start * 1e9) as u64),
        duration_ns: Nanos((WINDOW_S * 1e9) as u64),
        runs: (WINDOW_S * RUNS_A_SECOND) as u64,
        latency_ns: Latency { p50: Some(latency_ns(start)), ..Latency::default() },
        other_cores: Some(0.0),
    };
    let starts = (0..(seconds / WINDOW_S) as u32).map(|index| f64::from(index) * WINDOW_S);
    Recording { windows: starts.map(window).collect(), cores: 4, ..Recording::default() }
}

impl Recording {
    fn with(mut self, channel: Channel, read: impl FnMut(f64) -> Option<f64>) -> Self {
        let windows = sample(&channel, self.seconds(), read);
        self.sensors.push(Readings { run: Tally::sum(&windows), windows, channel, ..Readings::default() });
        self
    }

    fn with_idle(mut self, watts: [f64; 2]) -> Self {
        let sensor = self.sensors.last_mut().unwrap();
        sensor.idle = watts.map(|watts| Tally::sum(&sample(&sensor.channel, 2.0, |time| Some(watts * time))));
        self
    }

    fn with_others(mut self, cores: f64) -> Self {
        self.windows.iter_mut().skip(20).for_each(|window| window.other_cores = Some(cores));
        self
    }

    fn on(&self, device: DeviceKind) -> Profile {
        let profile = Profile {
            device: Device::new(device, None),
            sustained: Some(self.sustained()),
            energy: self.energy(None),
            accelerator_use: self.accelerator_use(),
            ..Profile::default()
        };
        let mut report = Report { profiles: vec![profile], ..Report::new() };
        crate::rebuild(&mut report);
        report.profiles.remove(0)
    }

    fn pace(&self) -> Option<Pace> {
        self.on(DeviceKind::Npu).sustained?.pace
    }
}

fn counted(seconds: f64, read: impl FnMut(f64) -> Option<f64>) -> Recording {
    pass(seconds, |_| 1e7).with(channel(Quantity::Energy, None), read)
}

#[track_caller]
fn assert_near(found: Option<f64>, expected: f64) {
    assert!(found.is_some_and(|found| (found / expected - 1.0).abs() < 0.015), "{found:?} for {expected}");
}

fn has(profile: &Profile, code: &str) -> bool {
    profile.findings.iter().any(|finding| finding.code == code)
}

#[test]
fn joules_are_given_with_and_without_the_idle_draw_for_a_run_and_a_token() {
    let energy = counted(10.0, |time| Some(500.0 + 12.0 * time)).with_idle([1.0, 3.0]).energy(Some(4)).remove(0);
    let figures = [energy.watts, energy.idle_before_watts, energy.idle_after_watts, energy.idle_watts];
    figures.into_iter().zip([12.0, 1.0, 3.0, 2.0]).for_each(|(found, expected)| assert_near(found, expected));
    let joules =
        [energy.joules_per_run, energy.net_joules_per_run, energy.joules_per_token, energy.net_joules_per_token];
    joules.into_iter().zip([0.12, 0.1, 0.03, 0.025]).for_each(|(found, expected)| assert_near(found, expected));
    assert_eq!(energy.problem, None);
}

#[test]
fn a_counter_may_wrap_be_reset_or_move_once_a_second() {
    let counters: [fn(f64) -> f64; 3] = [
        |time| (12.0 * time) % 7.0,
        |time| if time < 4.0 { 200_000.0 + 12.0 * time } else { 12.0 * (time - 4.0) },
        |time| 12.0 * (time + 0.93).floor(),
    ];
    for counter in counters {
        assert_near(counted(10.0, |time| Some(counter(time))).energy(None)[0].watts, 12.0);
    }
}

#[test]
fn a_sensor_that_stalls_vanishes_or_is_too_slow_gives_no_figure_and_says_why() {
    let cases = [
        (counted(10.0, |time| Some(12.0 * time.min(6.0))), "stood still for 3.90 s"),
        (counted(10.0, |time| Some(12.0 * (time.min(3.0) + time.max(5.0)))), "stood still for 2.00 s"),
        (counted(10.0, |_| Some(77.0)), "did not move"),
        (counted(10.0, |time| (time < 5.0).then_some(12.0 * time)), "no answer to 50.0%"),
        (counted(3.0, |time| Some(12.0 * time.floor())), "only 2 times"),
        (counted(0.5, |time| Some(12.0 * time)), "--duration 1 or more"),
    ];
    for (recording, words) in cases {
        let profile = recording.on(DeviceKind::Cpu);
        let energy = &profile.energy[0];
        assert!(energy.problem.as_ref().unwrap().contains(words), "{energy:?}");
        assert_eq!((energy.watts, energy.joules_per_run), (None, None));
        assert!(has(&profile, "energy_unmeasured") && profile.sustained.unwrap().sensors.is_empty());
    }
}

#[test]
fn only_an_accelerators_counter_may_stand_still_while_idle() {
    let idle = |device| {
        let recording = pass(10.0, |_| 1e7).with(channel(Quantity::Energy, device), Some);
        recording.with_idle([0.0; 2]).energy(None)[0].idle_watts
    };
    assert_eq!([idle(Some(DeviceKind::Npu)), idle(None)], [Some(0.0), None]);
}

#[test]
fn sampled_power_is_averaged_and_doubted_if_it_never_changes() {
    let energy = |read: fn(f64) -> f64| {
        pass(10.0, |_| 1e7).with(channel(Quantity::Power, None), |time| Some(read(time))).energy(None).remove(0)
    };
    let varying = energy(|time| if time < 5.0 { 4.0 } else { 8.0 });
    assert_near(varying.watts, 6.0);
    assert!(varying.noise.unwrap() > 0.3 && varying.problem.is_none());
    assert!(energy(|_| 5.0).problem.unwrap().contains("never changed"));
}

/// A run of 20 s whose windows each vary by up to 6%, and one in fifteen by half, on a chip that heats to 90 °C.
fn heating(seed: u64, slowdown: f64) -> Recording {
    let mut random = Rng::with_seed(seed);
    let onset = 3.0 + 9.0 * random.f64();
    let latency = |time: f64| {
        let burst = if random.u8(..15) == 0 { 1.5 } else { 1.0 };
        1e7 * burst * (0.94 + 0.12 * random.f64()) * (1.0 + slowdown * (time - onset).clamp(0.0, 1.0))
    };
    pass(20.0, latency).with(channel(Quantity::Temperature, None), |time| Some(90.0 - 45.0 * (-time / 4.0).exp()))
}

#[test]
fn a_slowdown_with_rising_heat_is_throttled_and_a_steady_run_is_not() {
    let throttled =
        |slowdown| (0..200).filter(|&seed| has(&heating(seed, slowdown).on(DeviceKind::Npu), "throttled")).count();
    let (planted, steady) = (throttled(0.25), throttled(0.0));
    assert!(planted >= 190 && steady <= 2, "{planted} and {steady} of 200");
}

fn slowing() -> Recording {
    pass(20.0, |time| if time < 5.0 { 1e7 } else { 1.5e7 })
}

fn stepping(from: f64, to: f64) -> impl Fn(f64) -> Option<f64> {
    move |time| Some(if time < 5.0 { from } else { to })
}

#[test]
fn a_slowdown_is_throttled_only_where_a_sensor_of_that_device_bears_it_out() {
    let (npu, cpu) = (Some(DeviceKind::Npu), Some(DeviceKind::Cpu));
    let skin = Channel { limit: Some(46.0), ..channel(Quantity::Temperature, None) };
    let cases = [
        (channel(Quantity::Clock, npu), [1400.0, 950.0], Pace::Throttled),
        (channel(Quantity::ThrottleCount, None), [7.0, 8.0], Pace::Throttled),
        (channel(Quantity::Throttling, npu), [0.0, 4.0], Pace::Throttled),
        (skin, [30.0, 45.0], Pace::Throttled),
        (channel(Quantity::Clock, npu), [1400.0, 1350.0], Pace::Unexplained),
        (channel(Quantity::Clock, cpu), [4000.0, 800.0], Pace::Unexplained),
        (channel(Quantity::ThrottleCount, None), [7.0, 7.0], Pace::Unexplained),
        (channel(Quantity::Throttling, npu), [4.0, 4.0], Pace::Unexplained),
        (channel(Quantity::Temperature, None), [35.0, 55.0], Pace::Unexplained),
        (channel(Quantity::Temperature, None), [80.0, 81.0], Pace::Unexplained),
    ];
    for (channel, [from, to], pace) in cases {
        assert_eq!(slowing().with(channel.clone(), stepping(from, to)).pace(), Some(pace), "{channel:?} {from} {to}");
    }
    let sustained = slowing().on(DeviceKind::Npu).sustained.unwrap();
    assert_eq!((sustained.first_ns, sustained.sustained_ns), (Some(1e7), Some(1.5e7)));
}

#[test]
fn other_programs_are_blamed_unless_only_heat_can_be_seen() {
    let busy = slowing().with_others(3.0);
    let profile = busy.on(DeviceKind::Npu);
    assert!(has(&profile, "busy_machine") && !has(&profile, "throttled") && !has(&profile, "unexplained_slowdown"));
    let hot = busy.with(channel(Quantity::Temperature, None), stepping(50.0, 90.0));
    assert_eq!(hot.pace(), Some(Pace::Throttled));
    let at_full_clock = hot.with(channel(Quantity::Clock, Some(DeviceKind::Npu)), |_| Some(1400.0));
    assert_eq!(at_full_clock.pace(), Some(Pace::BusyMachine));
}

#[test]
fn a_spell_that_passes_a_short_pass_and_an_emulator_show_no_slowdown() {
    assert_eq!(pass(20.0, |time| if (12.0..17.5).contains(&time) { 2e7 } else { 1e7 }).pace(), None);
    assert_eq!(pass(20.0, |time| if (9.0..15.0).contains(&time) { 2e7 } else { 1e7 }).pace(), Some(Pace::Steady));
    assert_eq!(pass(1.0, |time| 1e7 * (1.0 + time)).pace(), None);
    assert_eq!(slowing().on(DeviceKind::Emulator).sustained.unwrap().pace, None);
}

#[test]
fn an_idle_npu_is_a_finding_only_for_a_run_that_claims_it() {
    let busy = |share: f64| {
        pass(5.0, |_| 1e7).with(channel(Quantity::BusyTime, Some(DeviceKind::Npu)), |time| Some(9.0 + share * time))
    };
    let runs = [(0.0, DeviceKind::Npu), (0.6, DeviceKind::Npu), (0.0, DeviceKind::Cpu), (0.0, DeviceKind::Emulator)];
    assert_eq!(runs.map(|(share, device)| has(&busy(share).on(device), "idle_npu")), [true, false, false, false]);
    assert_near(busy(0.6).accelerator_use()[0].busy_share, 0.6);
}

/// With a channel for the package, and one for the NPU.
fn drawing(watts: f64, device: DeviceKind) -> Profile {
    let npu = Channel { name: "npu".to_owned(), ..channel(Quantity::Energy, Some(DeviceKind::Npu)) };
    counted(10.0, |time| Some(watts * time)).with(npu, |time| Some(time / watts)).on(device)
}

#[test]
fn two_sides_are_compared_channel_by_channel_where_the_channel_sees_both() {
    let changes = |watts, device| compare::energy::changes([&drawing(10.0, DeviceKind::Npu), &drawing(watts, device)]);
    let verdicts = [5.0, 10.1, 11.0, 15.0].map(|watts| changes(watts, DeviceKind::Npu)[0].verdict);
    assert_eq!(
        verdicts,
        [EnergyVerdict::Less, EnergyVerdict::Unchanged, EnergyVerdict::Inconclusive, EnergyVerdict::More]
    );
    let counts = [DeviceKind::Npu, DeviceKind::Cpu, DeviceKind::Emulator].map(|device| changes(15.0, device).len());
    assert_eq!(counts, [2, 1, 0]);
}

#[test]
fn a_sweep_ranks_by_the_widest_channel_and_keeps_what_nothing_beats() {
    let setting = |(latency, watts, sqnr_db, device): (f64, f64, Option<f64>, DeviceKind)| {
        let Profile { sustained, energy, device, .. } = drawing(watts, device);
        let latency_ns = Some(LatencyInterval { p50: latency, low: Some(latency - 0.1), high: Some(latency + 0.1) });
        Setting { latency_ns, sustained, energy, device, sqnr_db, ..Setting::default() }
    };
    let (cpu, npu) = (DeviceKind::Cpu, DeviceKind::Npu);
    let all = [
        (20.0, 30.0, None, cpu),
        (5.0, 12.0, Some(30.0), npu),
        (9.0, 4.0, Some(30.0), npu),
        (9.1, 13.0, Some(30.0), npu),
        (1.0, 1.0, Some(2.0), npu),
    ];
    let mut sweep = Sweep { settings: all.map(setting).to_vec(), ..Sweep::default() };
    sweep.settings[4].broken = Some("its outputs are noise".to_owned());
    compare::sweep::conclude(&mut sweep);
    assert_eq!(
        (sweep.energy_channel.as_deref(), &sweep.best_energy[..], &sweep.frontier[..]),
        (Some("chip"), &[2][..], &[2, 1, 0][..])
    );

    sweep.settings[0].device = Device::new(DeviceKind::Gpu, None);
    compare::sweep::conclude(&mut sweep);
    assert!(sweep.frontier.is_empty() && crate::codes::ENERGY_UNMEASURED.is_in(&sweep.findings));
}
