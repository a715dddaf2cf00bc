package main

type backfillCmd struct{}
