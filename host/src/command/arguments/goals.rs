//! How near the reference's a model's outputs must be.

use wmk_analysis::accuracy::Goal;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Accuracy")]
pub struct GoalArguments {
    /// The least SQNR that each output must have against the reference's
    #[arg(long, value_name = "DB", value_parser = parse_decibels, allow_negative_numbers = true)]
    min_sqnr: Option<f64>,
    /// The least share of answers, such as top classes, that must be the reference's
    #[arg(long, value_name = "PERCENT", value_parser = parse_share)]
    min_agreement: Option<f64>,
}

impl GoalArguments {
    pub fn all(&self) -> Vec<Goal> {
        self.min_sqnr.map(Goal::Sqnr).into_iter().chain(self.min_agreement.map(Goal::Agreement)).collect()
    }
}

fn parse_decibels(text: &str) -> Result<f64, String> {
    let decibels = text.parse().ok().filter(|decibels: &f64| decibels.is_finite());
    decibels.ok_or_else(|| "give a number of decibels, such as 20".to_owned())
}

/// 0.99 is refused, since someone who types that means 99.
fn parse_share(text: &str) -> Result<f64, String> {
    let percent = text.trim_end_matches('%').parse().ok().filter(|&percent: &f64| percent > 1.0 && percent <= 100.0);
    percent
        .map(|percent| percent / 100.0)
        .ok_or_else(|| "give a percentage above 1 and up to 100, such as 99".to_owned())
}
