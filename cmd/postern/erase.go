package main

type eraseCmd struct{}
