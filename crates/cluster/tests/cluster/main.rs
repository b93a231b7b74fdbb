mod host;
mod simulation;
mod storage_suite;
