mod power_cut;
mod support;
