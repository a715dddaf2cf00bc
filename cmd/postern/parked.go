package main

type parkedCmd struct{}
