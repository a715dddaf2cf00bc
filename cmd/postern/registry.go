package main

type registryCmd struct{}
