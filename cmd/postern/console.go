package main

type consoleCmd struct{}
