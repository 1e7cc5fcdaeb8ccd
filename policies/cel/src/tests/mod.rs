mod checks;
mod fuzz;
mod helpers;
mod values;
