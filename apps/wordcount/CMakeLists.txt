comm_app(wordcount main.cpp)
