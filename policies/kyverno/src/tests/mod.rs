mod cel_preconditions;
mod expressions;
mod failures;
mod generate;
mod helpers;
mod matching;
mod mutate;
mod refusals;
