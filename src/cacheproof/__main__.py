from cacheproof.cli import main

main()
