mod checks;
mod fuzz;
mod helpers;
mod regex;
mod values;
