comm_app(wordcount SOURCES main.cpp)
