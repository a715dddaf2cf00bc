package main

type consumerCmd struct{}
