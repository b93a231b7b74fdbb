//! Counts and their past, from which the API takes rates and charts.

mod counts;
mod history;

pub use counts::SampledCounts;
pub use history::{Measure, RateHistory, Sampled};
