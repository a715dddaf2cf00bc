package main

type relayCmd struct{}
